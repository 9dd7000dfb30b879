#include <sched.h>

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "scenarios/streams.hpp"
#include "supervisor/campaigns/conformance.hpp"
#include "supervisor/campaigns/search.hpp"
#include "supervisor/cli/commands.hpp"
#include "supervisor/cli/gpu_search.hpp"
#include "supervisor/cli/parts.hpp"
#include "supervisor/cli/search_options.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr double kRunSeconds = 60;
constexpr double kCheckSeconds = 12;
constexpr double kCheckMinimizeSeconds = 4;
// Most of its tries need a full collection.
constexpr double kJuliaMinimizeSeconds = 60;
constexpr int kMostDefaultJobs = 8;

int processor_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

SearchPlan plan_from(const Options& options, double usual_seconds) {
  SearchPlan plan;
  plan.programs = options.programs;
  plan.seconds = options.programs || options.seconds ? options.seconds : usual_seconds;
  plan.jobs = options.jobs.value_or(std::min(processor_count(), kMostDefaultJobs));
  plan.fail_fast = options.fail_fast;
  plan.mix.scheduler = options.scheduler;
  plan.mix.longest = options.steps;
  return plan;
}

Setup setup_from(const Options& options, const std::vector<std::string>& libraries) {
  Setup setup = {options.python(), options.sanitizer.value_or(Sanitizer::address)};
  setup.julia = options.julia;
  setup.memory_cap = options.memory.value_or(0);
  setup.wants_julia = !options.julia.empty();
  for (const std::string& library : libraries) {
    const std::string spec = library_spec(library);
    if (!contains(setup.libraries, spec)) setup.libraries.push_back(spec);
  }
  return setup;
}

namespace {

std::vector<const Scenario*> named_scenarios(const std::vector<std::string>& names) {
  std::vector<const Scenario*> scenarios;
  for (const std::string& name : names) {
    scenarios.push_back(find_scenario(name));
    if (scenarios.back() == nullptr) {
      throw InputError(
          text("unknown scenario `{}`; `tensorsan list` shows them", printable(name, 40)));
    }
  }
  return scenarios;
}

bool is_mixed(const Scenario& scenario) { return scenario.only_runtime.empty(); }

}  // namespace

void choose_scenarios(Mix& mix, bool for_one_library) {
  const bool takes_all = mix.scenarios.empty();
  for (const Scenario& scenario : all_scenarios()) {
    if (is_supported(scenario, mix.runtimes)) {
      if (takes_all && (is_mixed(scenario) || !for_one_library)) mix.scenarios.push_back(&scenario);
    } else if (contains(mix.scenarios, &scenario)) {
      throw InputError(text("the scenario {} needs {}, which is not loaded", scenario.name,
                            provider_for(scenario)));
    } else if (takes_all && !for_one_library && scenario.name != kStreamsScenario) {
      terminal::print(
          text("skipped the scenario {}: it needs {}", scenario.name, provider_for(scenario)));
    }
  }
}

namespace {

void search(const Options& options, Recorder& recorder, const Setup& setup, SearchPlan plan,
            bool checks_rules) {
  Summary& summary = recorder.summary;
  plan.seed = options.seed.value_or(summary.seed);
  ForkServer server(setup, terminal::print_status);
  summary.add_environment(server.hello);
  // An earlier run's report must not pass for this one's, however this one ends.
  recorder.save();
  terminal::print_environment(server.hello);
  plan.mix.runtimes = server.hello.runtimes;
  for (const auto& [runtime, spec] : server.hello.loaded) plan.mix.favoured.push_back(runtime);
  choose_scenarios(plan.mix, checks_rules);
  if (server.hello.versions.contains("julia")) plan.minimize_seconds = kJuliaMinimizeSeconds;
  std::optional<GpuSearch> on_gpu;
  if (options.operands.empty()) on_gpu.emplace(options, setup, plan, summary);
  Search searching(server, plan, summary, recorder);
  if (checks_rules) check_rules(server, plan.mix.runtimes.back(), searching, summary);
  searching.run();
  if (on_gpu) on_gpu->run(recorder);
}

}  // namespace

void search_scenarios(const Options& options, Recorder& recorder) {
  SearchPlan plan = plan_from(options, kRunSeconds);
  plan.mix.scenarios = named_scenarios(options.operands);
  Setup setup = setup_from(options, options.libraries);
  const auto needs_libraries = [](const Scenario* scenario) { return is_mixed(*scenario); };
  if (!options.operands.empty() && std::ranges::none_of(plan.mix.scenarios, needs_libraries)) {
    setup.built_in.clear();
  }
  setup.prepares_vjp = options.operands.empty() || contains(options.operands, "autograd");
  setup.wants_julia |= options.operands.empty() || contains(options.operands, "julia");
  adapt_to_gpu(options, setup, plan);
  search(options, recorder, setup, plan, false);
}

void check_library(const Options& options, Recorder& recorder) {
  SearchPlan plan = plan_from(options, kCheckSeconds);
  plan.minimize_seconds = kCheckMinimizeSeconds;
  plan.mix.scenarios = named_scenarios(options.scenarios);
  Setup setup = setup_from(options, options.operands);
  // One of Python's own buffers stays, as an owner whose release needs the interpreter.
  setup.built_in = {"bytearray"};
  setup.wants_julia = false;
  refuse_gpu_scenario(options.scenarios);
  search(options, recorder, setup, plan, true);
}

Status run_command(const Options& options) {
  // Bad input is refused before anything is written.
  named_scenarios(options.operands);
  setup_from(options, options.libraries);
  return record(options, search_scenarios);
}

Status check_command(const Options& options) {
  named_scenarios(options.scenarios);
  setup_from(options, options.operands);
  return record(options, check_library);
}

}  // namespace tensorsan
