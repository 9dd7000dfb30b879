#include "supervisor/campaigns/campaign.hpp"

#include <sched.h>
#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "scenarios/scenarios.hpp"
#include "scenarios/streams.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

constexpr int kMostDefaultJobs = 8;
// With Julia, most programs that the minimiser tries need a full collection, which is slow.
constexpr double kJuliaMinimizeSeconds = 60;

int processor_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

Status run_alone(const Campaign& campaign, const SearchSettings& settings,
                 const Destination& destination) {
  check_environment(settings.environment);
  Recorder recorder(destination, settings);
  recorder.print_seed();
  return recorder.record([&] { run_part(campaign, settings, recorder); });
}

void run_part(const Campaign& campaign, SearchSettings settings, Recorder& recorder) {
  Summary& summary = recorder.summary;
  settings.seed = settings.seed.value_or(summary.seed);
  settings.budget = settings.budget.or_seconds(campaign.usual_seconds);
  std::erase_if(summary.gaps, [&](const Gap& gap) { return gap.campaign == campaign.name; });
  recorder.campaign = campaign.name;
  const uint64_t earlier_steps = summary.steps;
  const size_t earlier_findings = summary.findings.size();
  try {
    campaign.search(settings, recorder);
  } catch (...) {
    recorder.campaign.clear();
    throw;
  }
  const bool has_said_why = std::ranges::count(summary.gaps, campaign.name, &Gap::campaign) > 0;
  if (summary.steps == earlier_steps && summary.findings.size() == earlier_findings &&
      !has_said_why)
    recorder.add_gap(Gap::Kind::not_exercised, campaign.name, "nothing was tested");
  recorder.campaign.clear();
}

void check_environment(const Environment& environment) {
  launch_for({environment.python, environment.sanitizer.value_or(Sanitizer::address)});
}

Setup setup_from(const Environment& environment, const std::vector<std::string>& libraries) {
  Setup setup = {environment.python, environment.sanitizer.value_or(Sanitizer::address)};
  setup.julia = environment.julia;
  setup.memory_cap = environment.memory_cap;
  setup.call_timeout = environment.call_timeout.value_or(kUsualCallTimeout);
  setup.wants_julia = !environment.julia.empty();
  for (const std::string& library : libraries) {
    const std::string spec = library_spec(library);
    if (!contains(setup.libraries, spec)) setup.libraries.push_back(spec);
  }
  return setup;
}

SearchPlan search_plan_from(const SearchSettings& settings) {
  SearchPlan plan;
  plan.seed = settings.seed.value_or(0);
  plan.programs = settings.budget.programs;
  plan.seconds = settings.budget.seconds;
  plan.jobs = settings.jobs.value_or(std::min(processor_count(), kMostDefaultJobs));
  plan.fail_fast = settings.fail_fast;
  plan.mix.scheduler = settings.scheduler;
  plan.mix.longest = settings.steps;
  return plan;
}

std::unique_ptr<ForkServer> start_server(Setup setup, Recorder& recorder) {
  auto server = std::make_unique<ForkServer>(std::move(setup), terminal::print_status);
  record_environment(*server, recorder);
  return server;
}

void record_environment(const ForkServer& server, Recorder& recorder) {
  recorder.summary.add_environment(server.hello);
  for (const std::string& name : server.broken) {
    const auto why = server.hello.skipped.find(name);
    recorder.add_gap(Gap::Kind::not_loaded, name,
                     "it is installed, but does not load: " +
                         (why == server.hello.skipped.end() ? "" : printable(why->second)));
  }
  recorder.save();
}

void allow_for_julia(SearchPlan& plan, const Hello& loaded) {
  if (loaded.versions.contains("julia")) plan.minimize_seconds = kJuliaMinimizeSeconds;
}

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

void choose_scenarios(Mix& mix, const Hello& loaded, bool for_one_library, Recorder& recorder) {
  mix.runtimes = loaded.runtimes;
  for (const auto& [runtime, spec] : loaded.loaded) mix.favoured.push_back(runtime);
  const bool takes_all = mix.scenarios.empty();
  for (const Scenario& scenario : all_scenarios()) {
    if (is_supported(scenario, mix.runtimes)) {
      if (takes_all && (scenario.only_runtime.empty() || !for_one_library))
        mix.scenarios.push_back(&scenario);
    } else if (contains(mix.scenarios, &scenario)) {
      throw InputError(text("the scenario {} needs {}, which is not loaded", scenario.name,
                            provider_for(scenario)));
    } else if (takes_all && !for_one_library && scenario.name != kStreamsScenario) {
      recorder.skip(text("the scenario {}", scenario.name),
                    text("it needs {}", provider_for(scenario)));
    }
  }
}

std::string blas_path(const std::string& given) {
  const bool is_file = std::filesystem::exists(given) || given.find('/') != std::string::npos;
  return is_file ? std::filesystem::absolute(given).lexically_normal().string() : given;
}

}  // namespace tensorsan
