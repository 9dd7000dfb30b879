#pragma once

#include <string>
#include <vector>

#include "supervisor/campaigns/calls/campaign.hpp"
#include "supervisor/campaigns/campaign.hpp"

namespace tensorsan {

// What a project's settings ask the gate or the soak to test.
struct Targets {
  std::vector<std::string> checked = {};
  std::vector<std::string> scenarios = {};
  std::vector<std::string> libraries = {};  // To load for the scenarios.
  std::vector<std::string> fuzzed = {};     // "dlpack", "gemm" or a GEMM back end.
  std::string blas = {};
  std::vector<FuzzCallsPlan> calls = {};

  bool names_nothing() const;
  bool wants_scenarios() const;
};

// One campaign for each target. The caller chooses how `scenario_runs` divide the scenarios.
std::vector<Campaign> campaigns_for(const Targets& targets, std::vector<Campaign> scenario_runs);

}  // namespace tensorsan
