#include "supervisor/campaigns/gate.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/replay.hpp"
#include "supervisor/campaigns/run.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

constexpr double kGateSeconds = 60;
constexpr const char* kUsualReproducers = "tensorsan-reproducers";

struct Saved {
  std::string name;
  Program program;
  bool is_accepted = false;  // It comes from the baseline, and its name is the finding's id.
};

std::vector<fs::path> reproducer_files(std::vector<std::string> places) {
  if (places.empty() && fs::is_directory(kUsualReproducers)) places = {kUsualReproducers};
  std::vector<fs::path> files;
  for (const std::string& place : places) {
    if (!fs::is_directory(place)) {
      files.emplace_back(place);
      continue;
    }
    for (const auto& file : fs::recursive_directory_iterator(place)) {
      if (file.path().extension() == ".tsn") files.push_back(file);
      if (file.path().extension() == ".hunt")
        terminal::print(
            text("skipped {}: a hunt is repeated with `replay`", printable(file.path().string())));
    }
  }
  std::ranges::sort(files);
  return files;
}

// A reproducer names a file as it was where the bug was found. The settings say where it is here.
void relocate(Program& program, const Targets& targets) {
  std::vector<std::string> named = targets.checked;
  named.insert(named.end(), targets.libraries.begin(), targets.libraries.end());
  for (std::string& library : program.libraries) {
    for (const std::string& here : named) {
      if (fs::path(here).filename() == fs::path(library).filename()) library = here;
    }
  }
}

std::string setup_key(const Program& program) {
  std::vector<std::string> runtimes = setup_for(program, "", Sanitizer::none).built_in;
  for (const auto& more : {program.runtimes(), program.backends(), program.libraries})
    runtimes.insert(runtimes.end(), more.begin(), more.end());
  std::ranges::sort(runtimes);
  return text("{} {} {} {}", join(runtimes, " "), program.blas, program.kernels,
              int(program.sanitizer.value_or(Sanitizer::address)));
}

void replay(const Saved& saved, ForkServer& server, Recorder& recorder) {
  Summary& summary = recorder.summary;
  Finding finding = measure(server, saved.program, kAttempts);
  ++summary.programs;
  summary.steps += saved.program.steps.size();
  if (finding.reproduced == 0) {
    if (is_interrupted()) return;
    terminal::print(text("{} passes", printable(saved.name)));
    if (saved.is_accepted)
      summary.notes["baseline:" + saved.name] =
          text("entry {} no longer fails; remove it", saved.name);
  } else if (!summary.has_finding(finding.id)) {
    summary.judge(finding);
    recorder.on_finding(summary, summary.findings.emplace_back(std::move(finding)));
  }
}

void replay_all(std::vector<Saved> all, const GatePlan& plan, Recorder& recorder) {
  for (Saved& saved : all) relocate(saved.program, plan.targets);
  // Each is replayed under the sanitizer that it was found with.
  Environment environment = plan.settings.environment;
  environment.sanitizer.reset();
  std::multimap<std::string, const Saved*> by_setup;
  const auto attempt = [&](const Saved& saved, const auto& action) {
    try {
      action();
    } catch (const InputError& error) {
      if (!saved.is_accepted) throw InputError(text("{}: {}", saved.name, error.what()));
      recorder.summary.notes["baseline:" + saved.name] =
          text("entry {} cannot be replayed here: {}", saved.name, error.what());
    }
  };
  for (const Saved& saved : all)
    attempt(saved, [&] { by_setup.emplace(setup_key(saved.program), &saved); });
  std::unique_ptr<ForkServer> server;
  std::string started;
  for (const auto& entry : by_setup) {
    if (is_interrupted()) return;
    const Saved& saved = *entry.second;
    attempt(saved, [&] {
      if (entry.first != started) {
        server = start_for(saved.program, {saved.name, environment, plan.targets.blas});
        recorder.summary.add_environment(server->hello);
        started = entry.first;
      }
      replay(saved, *server, recorder);
    });
  }
}

Budget share_of(Budget whole, size_t parts) {
  if (whole.seconds) *whole.seconds /= double(parts);
  if (whole.programs) whole.programs = std::max<uint64_t>(*whole.programs / parts, 1);
  return whole;
}

}  // namespace

Status run_gate(const GatePlan& plan) {
  const Targets& targets = plan.targets;
  std::vector<Campaign> runs;
  if (targets.wants_scenarios())
    runs.push_back(campaign_for(RunPlan{targets.scenarios, targets.libraries}));
  const std::vector<Campaign> campaigns = campaigns_for(targets, std::move(runs));
  std::vector<Saved> saved;
  for (const fs::path& file : reproducer_files(plan.reproducers))
    saved.push_back({file, load_program(file)});
  check_environment(plan.settings.environment);
  Recorder recorder(plan.destination, plan.settings);
  for (const auto& [id, acceptance] : recorder.baseline) {
    if (acceptance.program.empty()) continue;
    const std::string origin = text("{}, entry {}", plan.destination.baseline, id);
    saved.push_back({id, parse_program(acceptance.program, origin), true});
  }
  recorder.print_seed();
  return recorder.record([&] {
    recorder.save();
    replay_all(std::move(saved), plan, recorder);
    SearchSettings each = plan.settings;
    each.budget = share_of(each.budget.or_seconds(kGateSeconds), campaigns.size());
    for (const Campaign& campaign : campaigns) {
      if (is_interrupted() || (each.fail_fast && recorder.summary.has_new_finding())) break;
      terminal::print("\n== " + printable(campaign.name));
      run_part(campaign, each, recorder);
    }
  });
}

}  // namespace tensorsan
