#pragma once

#include <string>
#include <vector>

#include "supervisor/campaigns/campaign.hpp"

namespace tensorsan {

// One library against the DLPack rules, and then in random programs.
struct CheckPlan {
  std::string library;                      // A module, an adapter file or a C library.
  std::vector<std::string> scenarios = {};  // With none, all that suit it.
  bool labels_rules = false;                // Its name heads each rule, to tell it from others.
};

Campaign campaign_for(CheckPlan plan);

}  // namespace tensorsan
