#include "supervisor/campaigns/soak_scheduler.hpp"

#include <algorithm>
#include <cmath>

namespace tensorsan {

size_t next_part(const SoakState& state, std::span<const std::string> names, size_t first) {
  const auto served = [&](size_t at) {
    const auto found = state.parts.find(names[at]);
    if (found == state.parts.end()) return 0.0;
    return found->second.seconds / (1 + std::min(std::log2(1 + found->second.novelty), 4.0));
  };
  size_t best = first % names.size();
  for (size_t offset = 1; offset < names.size(); ++offset) {
    const size_t at = (first + offset) % names.size();
    if (served(at) < served(best)) best = at;
  }
  return best;
}

void record_round(SoakState& state, const std::string& name, double seconds,
                  uint64_t new_behaviours) {
  SoakState::Part& part = state.parts[name];
  part.seconds += seconds;
  // Everything is new in a part's first round, so old novelty has to count for little.
  part.novelty = part.novelty / 4 + double(std::min<uint64_t>(new_behaviours, 15));
}

}  // namespace tensorsan
