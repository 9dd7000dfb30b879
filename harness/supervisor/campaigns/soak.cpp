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

constexpr double kSoakSeconds = 3600;
// Each round starts an interpreter, which takes seconds, so rounds must not be very short.
constexpr double kRounds = 60;
constexpr double kShortestRound = 3;
constexpr double kLongestRound = 300;
constexpr double kSplitsScenariosFrom = 1800;
constexpr uint64_t kUsualMemory = uint64_t{4} << 30;
constexpr uint64_t kUsualDisk = uint64_t{1} << 30;

struct Part {
  Campaign campaign;
  std::optional<Sanitizer> sanitizer;
  bool is_required;  // The user named it, so the soak may not leave it out.
};

double budget_of(const SoakPlan& plan) {
  return plan.settings.budget.seconds.value_or(kSoakSeconds);
}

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
                                       scenario_runs(plan.targets, budget_of(plan)));
  const std::optional<Sanitizer> chosen = plan.settings.environment.sanitizer;
  std::vector<Part> parts;
  parts.reserve(2 * campaigns.size());
  for (const Campaign& campaign : campaigns) parts.push_back({campaign, chosen, is_named});
  for (const Campaign& campaign : campaigns) {
    if (chosen || !campaign.uses_threads) continue;
    parts.emplace_back(Part{campaign, Sanitizer::thread, false}).campaign.name += " under TSan";
  }
  return parts;
}

void resume(const SoakPlan& plan, Recorder& recorder) {
  Summary& summary = recorder.summary;
  const std::string shard = text("{}/{}", plan.shard, plan.shards);
  if (!fs::exists(recorder.folder / "report.json")) {
    summary.soak = {shard, 0, {}};
    return;
  }
  Summary stored = load_summary(recorder.folder);
  if (!stored.soak)
    throw InputError(text("{} holds the results of another command; choose another --out",
                          recorder.folder.string()));
  if (stored.soak->shard != shard || plan.settings.seed.value_or(stored.seed) != stored.seed) {
    throw InputError(text("{} holds shard {} of a soak with seed {}; choose another --out",
                          recorder.folder.string(), printable(stored.soak->shard, 20),
                          stored.seed));
  }
  stored.python = summary.python;
  stored.julia = summary.julia;
  stored.accepted = summary.accepted;
  stored.interrupted = false;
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
  try {
    run_part(part.campaign, settings, recorder);
  } catch (const InputError& error) {
    recorder.save();  // If it was the disk that failed, this ends the soak.
    if (is_interrupted()) return true;
    if (part.is_required) throw;
    recorder.summary.environment.skipped[name] = error.what();
    terminal::print(text("skipped {}: {}", printable(name), error.what()));
    return false;
  }
  return true;
}

void run_rounds(std::vector<Part> parts, const SoakPlan& plan, Recorder& recorder) {
  Summary& summary = recorder.summary;
  const double budget = budget_of(plan);
  const double usual_seconds = std::clamp(budget / kRounds, kShortestRound, kLongestRound);
  while (!parts.empty() && summary.seconds < budget && !is_interrupted() &&
         !(plan.settings.fail_fast && summary.has_new_finding())) {
    std::vector<std::string> names;
    names.reserve(parts.size());
    for (const Part& part : parts) names.push_back(part.campaign.name);
    const size_t chosen =
        next_part(*summary.soak, names, (plan.shard - 1) * parts.size() / plan.shards);
    // The round is counted and stored before it runs, so that a resumed soak repeats no seed.
    const uint64_t stream = summary.soak->rounds++ * plan.shards + plan.shard;
    recorder.save();
    const double started = summary.seconds;
    const uint64_t known = recorder.count_behaviours();
    const Stopwatch clock;
    SearchSettings settings = plan.settings;
    settings.budget = {std::clamp(budget - started, 1.0, usual_seconds)};
    settings.seed = Random(summary.seed, stream).next() >> 11;
    if (!run_round(parts[chosen], settings, recorder)) parts.erase(parts.begin() + chosen);
    summary.seconds = std::max(summary.seconds, started + clock.seconds());
    record_round(*summary.soak, names[chosen], summary.seconds - started,
                 std::max(recorder.count_behaviours(), known) - known);
    if (const size_t removed = fit_on_disk(recorder.folder, plan.disk.value_or(kUsualDisk));
        removed > 0) {
      terminal::print_status(text("removed {} corpus files, to keep within --disk", removed));
    }
    render(summary, recorder.folder);
  }
}

}  // namespace

Status run_soak(const SoakPlan& plan) {
  std::vector<Part> parts = parts_of(plan);
  check_environment(plan.settings.environment);
  Recorder recorder(plan.destination, plan.settings);
  resume(plan, recorder);
  recorder.print_seed();
  recorder.start_heartbeat();
  return recorder.record([&] { run_rounds(std::move(parts), plan, recorder); });
}

void run_soak_on_cluster(const SoakPlan& plan, const std::string& address,
                         const std::vector<std::string>& shard_arguments) {
  if (plan.shards > 1) throw InputError("--scheduler makes its own shards, so it takes no --shard");
  if (!plan.destination.baseline.empty()) load_baseline(plan.destination.baseline);
  std::vector<std::string> arguments = {own_python(),
                                        library_folder() / "python/cluster_soak.py",
                                        fs::read_symlink("/proc/self/exe"),
                                        address,
                                        plan.destination.folder,
                                        text("{}", budget_of(plan)),
                                        text("{}", plan.settings.seed.value_or(0)),
                                        plan.destination.baseline};
  arguments.insert(arguments.end(), shard_arguments.begin(), shard_arguments.end());
  execv(arguments[0].c_str(), pointers_to(arguments).data());
  throw InputError(text("cannot start {}", arguments[0]));
}

}  // namespace tensorsan
