#pragma once

#include <optional>
#include <string>
#include <vector>

#include "supervisor/campaigns/replay.hpp"
#include "supervisor/campaigns/settings.hpp"

namespace tensorsan {

// The user's own command, run many times under stress.
struct HuntPlan {
  std::vector<std::string> command;
  SearchSettings settings;  // Its budget's programs are runs of the command.
  Destination destination;
  std::optional<int> attempts = {};  // To measure how often a finding comes back.
  bool is_quick = false;             // Report a failure without reducing or measuring it.
  bool runs_once = false;            // The command must not be repeated, even without tensorsan.
};

Status run_hunt(const HuntPlan& plan);

bool is_hunt_reproducer(const std::string& path);
Status replay_hunt(const ReplayPlan& plan, bool under_gdb);
void minimize_hunt(const ReplayPlan& plan, std::optional<double> seconds);

}  // namespace tensorsan
