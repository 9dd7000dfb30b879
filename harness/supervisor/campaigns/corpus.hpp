#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "supervisor/processes/fork_server.hpp"

namespace tensorsan {

// Makes `folder` if need be, and returns it with the target's seed folder. Each file in it that is
// no program is named through `warn` and left as it is; the fuzzer passes over it.
std::vector<std::string> open_corpus(const std::filesystem::path& folder, const std::string& target,
                                     const StatusSink& warn);

// Removes corpus files, the largest first, until the output folder takes at most `bytes` or only
// other files are left. Returns how many.
size_t fit_on_disk(const std::filesystem::path& out, uint64_t bytes);

size_t count_inputs(const std::filesystem::path& folder);

}  // namespace tensorsan
