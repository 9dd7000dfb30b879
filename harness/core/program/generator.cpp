#include "core/program/generator.hpp"

#include <algorithm>

#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// Above this, handles are dropped, so a step's cost does not grow with the program.
constexpr size_t kMostLiveHandles = 12;
// A program with such a runtime in it takes as long as a hundred others.
constexpr int kSlowRuntimeOdds = 1000;

const Scenario& pick_scenario(const Mix& mix, Random& random) {
  int total = 0;
  for (const Scenario* scenario : mix.scenarios) total += scenario->share;
  auto drawn = int(random.below(total));
  for (const Scenario* scenario : mix.scenarios) {
    drawn -= scenario->share;
    if (drawn < 0) return *scenario;
  }
  return *mix.scenarios.back();
}

// Swarm testing: each program leaves out some runtimes and generators. Pairs then meet often, and a
// shallow bug in one of them is absent from many programs.
std::vector<const RuntimeInfo*> pick_runtimes(const Mix& mix, const Scenario& scenario,
                                              Random& random) {
  std::vector<const RuntimeInfo*> chosen;
  for (const RuntimeInfo& runtime : mix.runtimes) {
    const bool needed = !scenario.needs.empty() && runtime.can(scenario.needs);
    const int odds = runtime.can("is_slow") ? kSlowRuntimeOdds : 2;
    const bool wanted = scenario.only_runtime.empty()
                            ? needed || contains(mix.favoured, runtime.name) || random.one_in(odds)
                            : runtime.name == scenario.only_runtime;
    if (wanted) chosen.push_back(&runtime);
  }
  const auto creates = [](const RuntimeInfo* runtime) { return runtime->can("create"); };
  if (std::ranges::none_of(chosen, creates)) chosen.push_back(&mix.runtimes.front());
  return chosen;
}

std::vector<StepGenerator> pick_generators(const Scenario& scenario, Random& random) {
  std::vector<StepGenerator> generators = scenario.generators;
  for (StepGenerator& one : generators) one.weight *= random.pick({0, 1, 1, 3});
  generators.front().weight =
      std::max(generators.front().weight, scenario.generators.front().weight);
  return generators;
}

}  // namespace

bool is_supported(const Scenario& scenario, std::span<const RuntimeInfo> runtimes) {
  return scenario.needs.empty() || std::ranges::any_of(runtimes, [&](const RuntimeInfo& runtime) {
           return runtime.can(scenario.needs);
         });
}

Program generate(const Mix& mix, uint64_t seed, uint64_t index) {
  Random random(seed, index);
  const Scenario& scenario = pick_scenario(mix, random);
  const std::vector<StepGenerator> generators = pick_generators(scenario, random);
  auto runtimes = pick_runtimes(mix, scenario, random);
  const int longest = mix.longest > 0 ? mix.longest : scenario.longest;
  const auto length = size_t(random.between(longest / 4, longest));
  Draft draft(random, std::move(runtimes));
  auto& steps = draft.program.steps;
  steps.reserve(length + length / 4);
  for (size_t tries = 0; tries < 8 * length && steps.size() < length; ++tries) {
    if (draft.live_count() > kMostLiveHandles) {
      if (const auto spare = draft.pick(Sort::any)) draft.add(Op::drop, {*spare});
    }
    extend_with_one_of(draft, draft.pick(Sort::tensor) ? generators : scenario.opening);
  }
  if (scenario.finish != nullptr) scenario.finish(draft);
  if (mix.scheduler && draft.program.is_threaded()) {
    draft.program.schedule.scheduler = *mix.scheduler;
  }
  return std::move(draft.program);
}

}  // namespace tensorsan
