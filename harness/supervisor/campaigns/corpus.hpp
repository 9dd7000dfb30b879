#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/support/random.hpp"
#include "supervisor/processes/fork_server.hpp"

namespace tensorsan {

// A corpus, for the length of one search.
//
// Each new worker runs every input that it is given before it mutates any. So a search gets at most
// `most` inputs: of a larger corpus a random sample, in a folder of its own.
class OpenCorpus {
 public:
  // Makes `folder` if need be. Each file that is no program is named through `warn` and left as it
  // is; the fuzzer passes over it.
  OpenCorpus(const std::filesystem::path& folder, const std::string& target, size_t most,
             Random random, const StatusSink& warn);
  OpenCorpus(const OpenCorpus&) = delete;
  ~OpenCorpus() { keep_new_inputs(); }

  // For the fuzzer: the folder that new inputs go to, and then the target's seeds.
  std::vector<std::string> folders;

 private:
  // Moves what the fuzzer added to the sample into the corpus, and removes the sample.
  void keep_new_inputs() const;

  const std::filesystem::path folder_;
  const std::filesystem::path sample_;
};

// Removes corpus files, the largest first, until the output folder takes at most `bytes` or only
// other files are left. Returns how many.
size_t fit_on_disk(const std::filesystem::path& out, uint64_t bytes);

size_t count_inputs(const std::filesystem::path& folder);

}  // namespace tensorsan
