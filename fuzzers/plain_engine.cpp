#include "fuzzers/plain_engine.hpp"

#include <algorithm>
#include <vector>

#include "core/messages/progress.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"

namespace tensorsan {

void run_plain_engine(const FuzzHooks& hooks, std::span<const std::string> corpus, Random random) {
  std::vector<uint8_t> seen(kFeatureCounters);
  hooks.count_in(seen.data(), seen.size());
  std::vector<std::string> kept = {""};
  std::vector<uint8_t> before = seen;
  const auto shows_more = [&](const std::string& input) {
    const bool may_keep =
        hooks.run(reinterpret_cast<const uint8_t*>(input.data()), input.size()) == 0;
    if (seen == before) return false;
    before = seen;
    if (may_keep) kept.push_back(input);
    return may_keep;
  };
  for (const std::string& folder : corpus) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      shows_more(read_file_or_nothing(file.path()));
    }
  }
  for (std::vector<uint8_t> buffer(kLongestFuzzInput);;) {
    const std::string& parent = kept[random.below(kept.size())];
    std::ranges::copy(parent, buffer.begin());
    const size_t size = hooks.mutate(buffer.data(), parent.size(), buffer.size(), random.next());
    const std::string input(buffer.begin(), buffer.begin() + size);
    if (shows_more(input) && !corpus.empty())
      write_atomically(text("{}/{:016x}", corpus[0], stable_hash(input)), input);
  }
}

}  // namespace tensorsan
