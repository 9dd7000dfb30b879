#include "supervisor/campaigns/gpu_search.hpp"

#include "core/program/device_operations.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "scenarios/streams.hpp"
#include "supervisor/campaigns/evidence.hpp"
#include "supervisor/campaigns/gpu_rules.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr int kGpuGetsOneIn = 5;
// A program that ends its worker makes the next one start CUDA again, so minimising is slow.
constexpr double kGpuMinimizeSeconds = 60;

void plan_for_gpu(SearchPlan& plan) {
  plan.minimize_seconds = kGpuMinimizeSeconds;
  plan.mix.scenarios = {find_scenario(kStreamsScenario)};
}

Setup shipped_only(const Setup& setup, bool with_compute_sanitizer) {
  return for_gpu({setup.python, setup.sanitizer}, with_compute_sanitizer);
}

}  // namespace

void refuse_gpu_scenario(const std::vector<std::string>& scenarios) {
  if (!contains(scenarios, kStreamsScenario)) return;
  throw InputError(text("the scenario {0} runs on its own: `tensorsan run {0}`", kStreamsScenario));
}

void adapt_to_gpu(const std::vector<std::string>& scenarios, bool compute_sanitizer, Setup& setup,
                  SearchPlan& plan) {
  if (!contains(scenarios, kStreamsScenario)) {
    if (compute_sanitizer && !scenarios.empty()) add_compute_sanitizer(setup);
    return;
  }
  if (scenarios.size() > 1) refuse_gpu_scenario(scenarios);
  setup = for_gpu(setup, compute_sanitizer);
  plan_for_gpu(plan);
}

GpuSearch::GpuSearch(const Setup& setup, bool compute_sanitizer, SearchPlan& plan,
                     Recorder& recorder)
    : plan_(plan), recorder_(recorder) {
  Summary& summary = recorder.summary;
  try {
    server_.emplace(shipped_only(setup, compute_sanitizer), terminal::print_status);
  } catch (const InputError& error) {
    if (compute_sanitizer) throw;
    recorder.skip(text("the scenario {}", kStreamsScenario), error.what());
    return;
  }
  Hello hello = server_->hello;
  terminal::print_environment(hello);
  summary.environment.versions.merge(hello.versions);
  summary.environment.skipped.merge(hello.skipped);
  plan_for_gpu(plan_);
  plan_.mix.runtimes = hello.runtimes;
  if (plan.seconds) *plan.seconds -= *plan_.seconds /= kGpuGetsOneIn;
  if (plan.programs) *plan.programs -= *plan_.programs /= kGpuGetsOneIn;
}

void GpuSearch::run() {
  Summary& summary = recorder_.summary;
  if (!server_ || summary.interrupted || (plan_.fail_fast && summary.has_new_finding())) return;
  Search search(*server_, plan_, summary, recorder_);
  check_gpu_libraries(*server_, search, recorder_);
  run_with_evidence(search, plan_, *server_, recorder_);
}

void adapt_to_backend(bool compute_sanitizer, Setup& setup) {
  if (contains(setup.backends, kCublas)) setup = for_gpu(setup, false);
  setup.built_in.clear();
  if (compute_sanitizer) add_compute_sanitizer(setup);
}

void describe_gpu(const Setup& setup) {
  try {
    const ForkServer server(shipped_only(setup, false), terminal::print_status);
    terminal::print(text("scenario {}: ready", kStreamsScenario));
    terminal::print_environment(server.hello);
  } catch (const InputError& error) {
    terminal::print(text("scenario {}: skipped; {}", kStreamsScenario, error.what()));
  }
  try {
    terminal::print(text("{}: {}", kComputeSanitizer, compute_sanitizer_command().front()));
  } catch (const InputError& error) {
    terminal::print(error.what());
  }
}

}  // namespace tensorsan
