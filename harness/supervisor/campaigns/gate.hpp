#pragma once

#include <string>
#include <vector>

#include "supervisor/campaigns/targets.hpp"

namespace tensorsan {

struct GatePlan {
  Targets targets;
  std::vector<std::string> reproducers;  // Files or folders; with none, the usual folder.
  SearchSettings settings;               // Its budget is shared evenly among the targets.
  Destination destination;
};

// Replays the project's reproducers and its baseline, and then searches each target.
Status run_gate(const GatePlan& plan);

}  // namespace tensorsan
