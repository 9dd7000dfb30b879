#include "supervisor/campaigns/soak.hpp"

#include <unistd.h>
#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "supervisor/campaigns/corpus.hpp"
#include "supervisor/campaigns/run.hpp"
#include "supervisor/campaigns/soak_scheduler.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

// Each round starts an interpreter, which takes seconds, so rounds must not be very short.
constexpr double kRounds = 60;
constexpr double kShortestRound = 3;
constexpr double kLongestRound = 300;
constexpr double kSplitsScenariosFrom = 1800;
constexpr const char* kUnderTsan = " under TSan";
constexpr uint64_t kUsualMemory = uint64_t{4} << 30;
constexpr uint64_t kUsualDisk = uint64_t{1} << 30;

struct Part {
  Campaign campaign;
  std::optional<Sanitizer> sanitizer;
  bool is_required;  // The user named it, so the soak may not leave it out.
};

std::vector<Campaign> scenario_runs(const Targets& targets, double seconds) {
  if (!targets.wants_scenarios()) return {};
  std::vector<std::string> scenarios = targets.scenarios;
  if (targets.names_nothing()) {
    for (const Scenario& scenario : all_scenarios()) scenarios.emplace_back(scenario.name);
  }
  std::vector<Campaign> runs;
  if (seconds < kSplitsScenariosFrom || scenarios.empty()) {
    runs.emplace_back(campaign_for(RunPlan{targets.scenarios, targets.libraries})).name = "run";
    return runs;
  }
  runs.reserve(scenarios.size());
  for (const std::string& scenario : scenarios)
    runs.push_back(campaign_for(RunPlan{{scenario}, targets.libraries}));
  return runs;
}

std::vector<Part> parts_of(const SoakPlan& plan) {
  const bool is_named = !plan.targets.names_nothing();
  const Targets everything = {.fuzzed = {"dlpack", "numpy", "torch", "aten", "eigen"}};
  const auto campaigns = campaigns_for(is_named ? plan.targets : everything,
                                       scenario_runs(plan.targets, plan.seconds()));
  const std::optional<Sanitizer> chosen = plan.settings.environment.sanitizer;
  std::vector<Part> parts;
  parts.reserve(2 * campaigns.size());
  for (const Campaign& campaign : campaigns) parts.push_back({campaign, chosen, is_named});
  for (const Campaign& campaign : campaigns) {
    if (chosen || !campaign.uses_threads) continue;
    parts.emplace_back(Part{campaign, Sanitizer::thread, false}).campaign.name += kUnderTsan;
  }
  return parts;
}

void resume(const SoakPlan& plan, const std::vector<Part>& parts, Recorder& recorder) {
  Summary& summary = recorder.summary;
  const std::string shard = text("{}/{}", plan.shard, plan.shards);
  if (!fs::exists(recorder.folder / "report.json")) {
    summary.soak = {shard, 0, {}};
    return;
  }
  Summary stored = load_summary(recorder.folder);
  if (!stored.soak)
    throw FolderInUse(text("{} holds the results of another command; choose another --out",
                           recorder.folder.string()));
  if (stored.soak->shard != shard || plan.settings.seed.value_or(stored.seed) != stored.seed) {
    throw FolderInUse(text("{} holds shard {} of a soak with seed {}; choose another --out",
                           recorder.folder.string(), printable(stored.soak->shard, 20),
                           stored.seed));
  }
  stored.python = summary.python;
  stored.julia = summary.julia;
  stored.baseline = summary.baseline;
  stored.interrupted = false;
  // How the earlier run ended no longer matters. A part's gap stays until the part runs again.
  std::erase_if(stored.gaps, [&](const Gap& gap) {
    return std::ranges::none_of(
        parts, [&](const Part& part) { return part.campaign.name == gap.campaign; });
  });
  for (Finding& finding : stored.findings) stored.judge(finding);
  summary = std::move(stored);
  terminal::print(
      text("resuming after {:.0f} s, with {}", summary.seconds, terminal::counts_text(summary)));
}

// False if the part cannot run here.
bool run_round(const Part& part, SearchSettings settings, Recorder& recorder) {
  const std::string& name = part.campaign.name;
  Environment& environment = settings.environment;
  environment.sanitizer = part.sanitizer;
  if (environment.memory_cap == 0) environment.memory_cap = kUsualMemory;
  terminal::print(
      text("\n== {}, for {:.0f} s", printable(name), settings.budget.seconds.value_or(0)));
  const std::vector<Gap> earlier_gaps = recorder.summary.gaps;
  bool can_run = true;
  try {
    run_part(part.campaign, settings, recorder);
  } catch (const InputError& error) {
    can_run = is_interrupted();
    if (!can_run && part.is_required) throw;
    if (!can_run) recorder.skip(name, error.what());
    // Not every library can be loaded under TSan, and that does not make it broken.
    if (dynamic_cast<const BrokenLibrary*>(&error) != nullptr && !name.ends_with(kUnderTsan))
      recorder.summary.add_gap({Gap::Kind::not_loaded, name, error.what(), name});
  }
  // Ctrl-C is how a soak is often ended, and half a round takes nothing from the earlier ones.
  if (is_interrupted()) recorder.summary.gaps = earlier_gaps;
  return can_run;
}

bool has_had_a_round(const Part& part, const SoakState& state) {
  return state.parts.contains(part.campaign.name) ||
         state.parts.contains(part.campaign.name + kUnderTsan);
}

// The part for the next round, or none if the soak is over.
std::optional<size_t> choose_part(const std::vector<Part>& parts, const SoakPlan& plan,
                                  const Summary& summary) {
  if (parts.empty() || is_interrupted() || (plan.settings.fail_fast && summary.has_new_finding()))
    return std::nullopt;
  if (summary.seconds >= plan.seconds()) {
    // Whatever was named gets a short round, even past the time.
    for (size_t at = 0; at < parts.size(); ++at) {
      if (parts[at].is_required && !has_had_a_round(parts[at], *summary.soak)) return at;
    }
    return std::nullopt;
  }
  std::vector<std::string> names;
  names.reserve(parts.size());
  for (const Part& part : parts) names.push_back(part.campaign.name);
  return next_part(*summary.soak, names, (plan.shard - 1) * parts.size() / plan.shards);
}

void run_rounds(std::vector<Part> parts, const SoakPlan& plan, Recorder& recorder) {
  Summary& summary = recorder.summary;
  if (summary.seconds >= plan.seconds())
    return recorder.add_gap(Gap::Kind::not_exercised, "", spent_soak_text(summary.seconds, plan));
  const uint64_t earlier_steps = summary.steps;
  const double usual_seconds = std::clamp(plan.seconds() / kRounds, kShortestRound, kLongestRound);
  while (const auto chosen = choose_part(parts, plan, summary)) {
    const std::string name = parts[*chosen].campaign.name;
    // The round is counted and stored before it runs, so that a resumed soak repeats no seed.
    const uint64_t stream = summary.soak->rounds++ * plan.shards + plan.shard;
    recorder.save(true);
    // Without its state a soak could not resume, and hours of findings would be lost.
    if (summary.has_gap(Gap::Kind::not_stored))
      return recorder.add_gap(Gap::Kind::cut_short, "",
                              "the soak ended, since it could not store its state");
    const double started = summary.seconds;
    const uint64_t steps = summary.steps;
    const uint64_t known = recorder.count_behaviours();
    const Stopwatch clock;
    SearchSettings settings = plan.settings;
    settings.budget = {std::clamp(plan.seconds() - started, 1.0, usual_seconds)};
    settings.seed = Random(summary.seed, stream).next() >> 11;
    const bool can_run = run_round(parts[*chosen], settings, recorder);
    if (!can_run) parts.erase(parts.begin() + *chosen);
    summary.seconds = std::max(summary.seconds, started + clock.seconds());
    if (can_run && (!is_interrupted() || summary.steps > steps)) {
      record_round(*summary.soak, name, summary.seconds - started,
                   std::max(recorder.count_behaviours(), known) - known);
    }
    if (const size_t removed = fit_on_disk(recorder.folder, plan.disk.value_or(kUsualDisk));
        removed > 0) {
      terminal::print_status(text("removed {} corpus files, to keep within --disk", removed));
    }
  }
  for (const Part& part : parts) {
    if (part.is_required && !has_had_a_round(part, *summary.soak) && is_interrupted())
      recorder.add_gap(Gap::Kind::cut_short, part.campaign.name,
                       "the soak was interrupted before its first round");
  }
  if (summary.steps == earlier_steps && summary.verdict().failing_findings == 0)
    recorder.add_gap(Gap::Kind::not_exercised, "", "nothing was tested");
}

}  // namespace

Status run_soak(const SoakPlan& plan) {
  std::vector<Part> parts = parts_of(plan);
  check_environment(plan.settings.environment);
  Recorder recorder(plan.destination, plan.settings);
  resume(plan, parts, recorder);
  recorder.print_seed();
  recorder.start_heartbeat();
  return recorder.record([&] { run_rounds(std::move(parts), plan, recorder); });
}

std::string spent_soak_text(double spent, const SoakPlan& plan) {
  return text(
      "nothing was tested: the soak in {} has already run for {:.0f} s of its {:.0f} s; "
      "give a longer --time, or another --out",
      plan.destination.folder, spent, plan.seconds());
}

}  // namespace tensorsan
