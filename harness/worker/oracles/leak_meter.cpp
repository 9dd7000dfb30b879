#include "worker/oracles/leak_meter.hpp"

#include <utility>

#include "core/support/clock.hpp"

namespace tensorsan {

std::optional<Drift> find_steady_drift(Readings before, Readings after,
                                       const std::function<Readings()>& rerun, int runs) {
  std::vector<Drift> suspects;
  for (size_t i = 0; i < before.size(); ++i) {
    if (after[i] != before[i]) suspects.push_back({i, after[i] - before[i]});
  }
  for (int run = 0; run < runs && !suspects.empty(); ++run) {
    before = std::exchange(after, rerun());
    for (Drift& drift : suspects) {
      const int64_t change = after[drift.counter] - before[drift.counter];
      // The first run's direction is not trusted: it also holds what the caches did.
      drift.per_run = run == 0 || (change > 0) == (drift.per_run > 0) ? change : 0;
    }
    std::erase_if(suspects, [](const Drift& drift) { return drift.per_run == 0; });
  }
  if (suspects.empty()) return std::nullopt;
  return suspects.back();
}

bool outlasts_caches(size_t counter, const std::function<Readings()>& rerun) {
  constexpr double kMostSeconds = 3;
  const Stopwatch clock;
  int64_t reading = rerun()[counter];
  for (int run = 0; run < kLongestCache && clock.seconds() < kMostSeconds; run += kConvincingRuns) {
    // In stretches, since over so many runs something else is bound to be freed.
    for (int i = 1; i < kConvincingRuns; ++i) rerun();
    const int64_t earlier = std::exchange(reading, rerun()[counter]);
    if (reading - earlier < kConvincingRuns / 2) return false;
  }
  return true;
}

}  // namespace tensorsan
