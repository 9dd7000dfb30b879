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
};

// Searches the targets in rounds, and goes on where an earlier soak in the folder stopped.
Status run_soak(const SoakPlan& plan);

// Replaces this process by the driver of a Dask cluster, which runs `tensorsan soak` with
// `shard_arguments` on each of the cluster's workers and merges the results.
[[noreturn]] void run_soak_on_cluster(const SoakPlan& plan, const std::string& address,
                                      const std::vector<std::string>& shard_arguments);

}  // namespace tensorsan
