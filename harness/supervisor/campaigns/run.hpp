#pragma once

#include <string>
#include <vector>

#include "supervisor/campaigns/campaign.hpp"

namespace tensorsan {

// Random programs over every runtime that loads.
struct RunPlan {
  std::vector<std::string> scenarios = {};  // With none, all that work here.
  std::vector<std::string> libraries = {};  // To load beside the built-in runtimes.
  bool is_whole_command = false;            // So no other campaign shares its time.
};

Campaign campaign_for(RunPlan plan);

}  // namespace tensorsan
