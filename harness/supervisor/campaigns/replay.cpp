#include "supervisor/campaigns/replay.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/clock.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/campaign.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {

std::unique_ptr<ForkServer> start_for(const Program& program, const ReplayPlan& plan) {
  const Environment& environment = plan.environment;
  const Sanitizer sanitizer =
      environment.sanitizer.value_or(program.sanitizer.value_or(Sanitizer::address));
  Setup setup = setup_for(program, environment.python, sanitizer);
  if (!plan.blas.empty()) setup.blas = blas_path(plan.blas);
  if (!plan.kernels.empty()) setup.kernels = plan.kernels;
  setup.julia = environment.julia;
  setup.memory_cap = environment.memory_cap;
  if (environment.compute_sanitizer) add_compute_sanitizer(setup);
  for (const std::string& name : program.runtimes()) {
    if (name != "native" && name != "julia" && !contains(setup.built_in, name) &&
        setup.libraries.empty()) {
      throw InputError(
          text("{}: unknown runtime `{}`; a `with` line would load it", plan.file, name));
    }
  }
  auto server = std::make_unique<ForkServer>(setup, terminal::print_status);
  const Hello& hello = server->hello;
  for (const std::string& name : program.runtimes()) {
    if (std::ranges::find(hello.runtimes, name, &RuntimeInfo::name) != hello.runtimes.end())
      continue;
    const auto reason = hello.skipped.find(name);
    throw InputError(text("{} needs the runtime {}, which did not load{}", plan.file, name,
                          reason == hello.skipped.end() ? "" : ": " + printable(reason->second)));
  }
  terminal::print_environment(hello);
  return server;
}

namespace {

constexpr double kMinimizeSeconds = 300;

// Throws if nothing was tested, which must not pass for a clean run.
Result run_once(ForkServer& server, const Program& program) {
  Result result = Worker(server).run(program);
  if (!result.failure && (result.was_cut_short || result.steps == 0)) {
    throw InputError(result.was_cut_short ? "interrupted"
                                          : "nothing was tested: " + printable(result.refusal()));
  }
  return result;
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
  const Program program = load_program(plan.file);
  if (pythons.empty()) pythons = {plan.environment.python};
  for (const std::string& python : pythons) launch_for({python, Sanitizer::none});
  const auto store = plan.out.empty() ? std::nullopt : std::optional<Store>(plan.out);
  std::string table;
  Status status = Status::passed;
  for (const std::string& python : pythons) {
    plan.environment.python = python;
    const auto server = start_for(program, plan);
    const Stopwatch clock;
    const Finding finding = measure(*server, program, plan.attempts.value_or(kAttempts));
    if (finding.reproduced > 0) {
      terminal::print_finding(finding, {});
      if (store) store->save(finding);
    } else {
      const std::string refusal = run_once(*server, program).refusal();
      terminal::print(text("passed {0} times of {0}{1}", finding.attempts,
                           refusal.empty() ? "" : "; " + printable(refusal)));
    }
    if (store && status == Status::passed)
      store->save(summary_of(*server, finding, clock.seconds()));
    if (finding.reproduced > 0) status = Status::failed;
    table += text("\n{}  {:>3}/{}  {}", finding.reproduced > 0 ? "fails " : "passes",
                  finding.reproduced, finding.attempts, python);
  }
  if (pythons.size() > 1) terminal::print(table);
  return status;
}

void minimize_program(const ReplayPlan& plan, std::optional<double> seconds) {
  const std::filesystem::path path = plan.file;
  const Program program = load_program(path);
  const auto store = plan.out.empty() ? std::nullopt : std::optional<Store>(plan.out);
  const auto server = start_for(program, plan);
  const Stopwatch clock;
  const Finding finding = triage(*server, {{}, program}, seconds.value_or(kMinimizeSeconds));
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
