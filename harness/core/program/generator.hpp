#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/program/draft.hpp"

namespace tensorsan {

// A named mix of generators.
struct Scenario {
  std::string_view name;
  std::string_view summary;
  int share;  // Its part of a run's programs.
  std::vector<StepGenerator> opening;
  std::vector<StepGenerator> generators;
  int longest = 40;
  void (*finish)(Draft&) = nullptr;
  std::string_view needs = {};         // An ability that some runtime must have.
  std::string_view only_runtime = {};  // Leaves the other runtimes out.
};

struct Mix {
  std::vector<const Scenario*> scenarios;
  std::vector<RuntimeInfo> runtimes;
  std::vector<std::string> favoured;  // Runtimes that take part in most programs.
  std::optional<Scheduler> scheduler = {};
  int longest = 0;  // In steps; 0 leaves it to each scenario.
};

bool is_supported(const Scenario& scenario, std::span<const RuntimeInfo> runtimes);

// The same arguments always give the same program.
Program generate(const Mix& mix, uint64_t seed, uint64_t index);

}  // namespace tensorsan
