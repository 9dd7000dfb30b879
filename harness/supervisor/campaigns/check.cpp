#include "supervisor/campaigns/check.hpp"

#include <span>

#include "core/support/format.hpp"
#include "supervisor/campaigns/conformance.hpp"
#include "supervisor/campaigns/evidence.hpp"
#include "supervisor/campaigns/gpu_search.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr double kCheckSeconds = 12;
constexpr double kMinimizeSeconds = 4;

void check_library(const CheckPlan& plan, const SearchSettings& settings, Recorder& recorder) {
  Summary& summary = recorder.summary;
  SearchPlan search_plan = search_plan_from(settings);
  search_plan.minimize_seconds = kMinimizeSeconds;
  search_plan.mix.scenarios = named_scenarios(plan.scenarios);
  Setup setup = setup_from(settings.environment, {plan.library});
  // One of Python's own buffers stays, as an owner whose release needs the interpreter.
  setup.built_in = {"bytearray"};
  setup.wants_julia = false;

  const auto server = start_server(setup, recorder);
  terminal::print_environment(server->hello);
  choose_scenarios(search_plan.mix, server->hello, true, recorder);
  allow_for_julia(search_plan, server->hello);
  Search search(*server, search_plan, summary, recorder);
  // A soak checks a library many times, and keeps only the last table.
  if (summary.soak) summary.rules.clear();
  const size_t earlier_rules = summary.rules.size();
  check_rules(*server, server->hello.runtimes.back(), search, summary);
  for (RuleResult& rule : std::span(summary.rules).subspan(earlier_rules)) {
    if (plan.labels_rules) rule.summary = text("{}: {}", plan.library, rule.summary);
  }
  run_with_evidence(search, search_plan, *server, recorder);
}

}  // namespace

Campaign campaign_for(CheckPlan plan) {
  named_scenarios(plan.scenarios);
  refuse_gpu_scenario(plan.scenarios);
  library_spec(plan.library);
  return {.name = "check " + plan.library,
          .usual_seconds = kCheckSeconds,
          .uses_threads = true,
          .search = std::bind_front(check_library, std::move(plan))};
}

}  // namespace tensorsan
