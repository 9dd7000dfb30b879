#pragma once

#include <optional>
#include <string>
#include <vector>

#include "supervisor/campaigns/targets.hpp"

namespace tensorsan {

struct SoakPlan {
  Targets targets;
  SearchSettings settings;  // Its seconds are those of the whole soak, earlier runs included.
  Destination destination;
  std::optional<uint64_t> disk = {};  // The most that the folder may take, in bytes.
  uint64_t shard = 1;
  uint64_t shards = 1;

  double seconds() const { return settings.budget.seconds.value_or(3600); }
};

// Searches the targets in rounds, and goes on where an earlier soak in the folder stopped.
Status run_soak(const SoakPlan& plan);

// Runs `tensorsan soak` with `shard_arguments` on each worker of a Dask cluster, and merges the
// results as they come back.
Status run_soak_on_cluster(const SoakPlan& plan, const std::string& address,
                           const std::vector<std::string>& shard_arguments);

// Why a soak that has used up its time does not pass again.
std::string spent_soak_text(double spent, const SoakPlan& plan);

}  // namespace tensorsan
