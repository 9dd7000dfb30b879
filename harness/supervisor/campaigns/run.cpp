#include "supervisor/campaigns/run.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "supervisor/campaigns/early_search.hpp"
#include "supervisor/campaigns/evidence.hpp"
#include "supervisor/campaigns/gpu_rules.hpp"
#include "supervisor/campaigns/gpu_search.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr double kRunSeconds = 60;

void search_scenarios(const RunPlan& plan, const SearchSettings& settings, Recorder& recorder) {
  const bool takes_all = plan.scenarios.empty();
  const bool compute_sanitizer = settings.environment.compute_sanitizer;
  SearchPlan search = search_plan_from(settings);
  search.mix.scenarios = named_scenarios(plan.scenarios);
  Setup setup = setup_from(settings.environment, plan.libraries);
  const auto mixes_runtimes = [](const Scenario* one) { return one->only_runtime.empty(); };
  if (!takes_all && std::ranges::none_of(search.mix.scenarios, mixes_runtimes))
    setup.built_in.clear();
  setup.prepares_vjp = takes_all || contains(plan.scenarios, "autograd");
  setup.wants_julia |= takes_all || contains(plan.scenarios, "julia");
  adapt_to_gpu(plan.scenarios, compute_sanitizer, setup, search);

  // A number of programs is asked for to get the same run each time.
  const bool may_start_early = plan.is_whole_command && !search.programs && !setup.uses_gpu;
  const auto server = may_start_early ? start_server_while_searching(setup, search, recorder)
                                      : start_server(setup, recorder);
  if (search.fail_fast && plan.is_whole_command && recorder.summary.has_new_finding()) return;
  terminal::print_environment(server->hello);
  choose_scenarios(search.mix, server->hello, false, recorder);
  for (const auto& [runtime, spec] : server->hello.loaded) recorder.expect_use_of(runtime);
  allow_for_julia(search, server->hello);
  std::optional<GpuSearch> on_gpu;
  if (takes_all) on_gpu.emplace(setup, compute_sanitizer, search, recorder);
  Search searching(*server, search, recorder.summary, recorder);
  if (setup.uses_gpu) check_gpu_libraries(*server, searching, recorder);
  run_with_evidence(searching, search, *server, recorder);
  if (on_gpu) on_gpu->run();
}

}  // namespace

Campaign campaign_for(RunPlan plan) {
  named_scenarios(plan.scenarios);
  for (const std::string& library : plan.libraries) library_spec(library);
  return {.name = plan.scenarios.empty() ? "run" : "run " + join(plan.scenarios, " "),
          .usual_seconds = kRunSeconds,
          .uses_threads = true,
          .search = std::bind_front(search_scenarios, std::move(plan))};
}

}  // namespace tensorsan
