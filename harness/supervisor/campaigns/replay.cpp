#include "supervisor/campaigns/replay.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/campaign.hpp"
#include "supervisor/campaigns/reproducer.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {

Setup setup_for_replay(const Program& program, const ReplayPlan& plan) {
  const Environment& environment = plan.environment;
  const Sanitizer sanitizer =
      environment.sanitizer.value_or(program.sanitizer.value_or(Sanitizer::address));
  Setup setup = setup_for(program, environment.python, sanitizer);
  if (!plan.blas.empty()) setup.blas = blas_path(plan.blas);
  if (!plan.kernels.empty()) setup.kernels = plan.kernels;
  setup.julia = environment.julia;
  setup.memory_cap = environment.memory_cap;
  setup.call_timeout = environment.call_timeout.value_or(kUsualCallTimeout);
  if (environment.compute_sanitizer) add_compute_sanitizer(setup);
  for (const std::string& name : program.runtimes()) {
    if (name != "native" && name != "julia" && !contains(setup.built_in, name) &&
        setup.libraries.empty()) {
      throw InputError(text("unknown runtime `{}`; a `with` line would load it", name));
    }
  }
  return setup;
}

void require_runtimes(const Program& program, const Hello& loaded) {
  for (const std::string& name : program.runtimes()) {
    if (std::ranges::count(loaded.runtimes, name, &RuntimeInfo::name) > 0) continue;
    const auto reason = loaded.skipped.find(name);
    throw InputError(text("it needs the runtime {}, which did not load{}", name,
                          reason == loaded.skipped.end() ? "" : ": " + printable(reason->second)));
  }
}

std::unique_ptr<ForkServer> start_for(const Program& program, const ReplayPlan& plan) {
  try {
    auto server =
        std::make_unique<ForkServer>(setup_for_replay(program, plan), terminal::print_status);
    require_runtimes(program, server->hello);
    terminal::print_environment(server->hello);
    return server;
  } catch (const InputError& error) {
    if (plan.known_bug.empty()) throw InputError(text("{}: {}", plan.file, error.what()));
    throw InputError(text("{}: {}; if the library is elsewhere, name it with --python or --blas",
                          plan.known_bug, error.what()));
  }
}

namespace {

constexpr double kMinimizeCommandSeconds = 300;

// Returns its row of the table that compares interpreters.
std::string replay_in_one(const Reproducer& reproducer, const ReplayPlan& plan,
                          Recorder& recorder) {
  Summary& summary = recorder.summary;
  const std::string& python = plan.environment.python;
  const auto server = start_for(reproducer.program, plan);
  const Stopwatch clock;
  const auto [finding, refusal, gap] = replay_reproducer(*server, reproducer, plan.attempts);
  // The report describes the first environment that fails, or else the last.
  if (summary.findings.empty()) {
    summary.environment = server->hello;
    summary.python = python;
  }
  summary.programs += finding.attempts;
  summary.steps += finding.attempts * reproducer.program.steps.size();
  summary.seconds += clock.seconds();
  if (finding.reproduced > 0) {
    if (!summary.has_finding(finding.id)) recorder.store(summary.findings.emplace_back(finding));
    terminal::print_finding(finding, {});
  } else if (!gap.empty()) {
    recorder.add_gap(Gap::Kind::not_replayed, plan.file + (python.empty() ? "" : " in " + python),
                     gap);
  } else {
    terminal::print(text("passed {0} times of {0}{1}", finding.attempts,
                         refusal.empty() ? "" : "; " + refusal));
  }
  const char* result = finding.reproduced > 0 ? "fails " : gap.empty() ? "passes" : "no run";
  return text("\n{}  {:>3}/{}  {}", result, finding.reproduced, finding.attempts, python);
}

Summary summary_of(const ForkServer& server, const Finding& finding, double seconds) {
  Summary summary;
  summary.environment = server.hello;
  summary.programs = finding.attempts;
  summary.steps = finding.attempts * finding.program.steps.size();
  summary.seconds = seconds;
  if (finding.reproduced > 0) summary.findings.push_back(finding);
  return summary;
}

}  // namespace

Status replay_program(ReplayPlan plan, std::vector<std::string> pythons) {
  const Reproducer reproducer = load_reproducer(plan.file);
  if (pythons.empty()) pythons = {plan.environment.python};
  for (const std::string& python : pythons)
    check_environment({.python = python, .sanitizer = Sanitizer::none});
  Recorder recorder({plan.out}, {.environment = plan.environment, .seed = 0});
  recorder.summary.is_replay = true;
  const auto replay_in_each = [&] {
    std::string table;
    for (const std::string& python : pythons) {
      plan.environment.python = python;
      table += replay_in_one(reproducer, plan, recorder);
    }
    if (pythons.size() > 1) terminal::print(table);
  };
  return recorder.record(replay_in_each, nullptr);
}

void minimize_program(const ReplayPlan& plan, std::optional<double> seconds) {
  const std::filesystem::path path = plan.file;
  const Program program = load_program(path);
  const auto store = plan.out.empty() ? std::nullopt : std::optional<Store>(plan.out);
  const auto server = start_for(program, plan);
  const Stopwatch clock;
  TriageWorkers workers(*server);
  const Finding finding =
      triage(*server, workers, {{}, program},
             {.seconds = seconds.value_or(kMinimizeCommandSeconds), .may_run_over = false});
  if (finding.reproduced == 0) {
    throw InputError(text("{} does not fail here, so there is nothing to minimise", path.string()));
  }
  std::filesystem::path smaller = std::filesystem::path(path).replace_extension(".min.tsn");
  if (store) {
    smaller = store->save(finding);
    store->save(summary_of(*server, finding, clock.seconds()));
  } else {
    write_atomically(smaller, reproducer_text(finding));
  }
  terminal::print_finding(finding,
                          replay_line(smaller, plan.environment.python, plan.environment.julia));
  terminal::print(text("\n{} steps became {}: {}", program.steps.size(),
                       finding.program.steps.size(), smaller.string()));
}

}  // namespace tensorsan
