#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace tensorsan {

// Counters that a balanced program leaves as it found them, such as live heap blocks.
using Readings = std::vector<int64_t>;

// More than the free lists and small caches of CPython and NumPy take to fill.
inline constexpr int kConvincingRuns = 40;

struct Drift {
  size_t counter;
  int64_t per_run;
};

// Caches fill once, but a leak repeats. Having seen a counter move, this runs the program again
// and again, and reports a counter only if it moves the same way in every run.
// `rerun` gives the readings after one more run.
std::optional<Drift> find_steady_drift(Readings before, Readings after,
                                       const std::function<Readings()>& rerun,
                                       int runs = kConvincingRuns);

// A log or a cache of the latest calls grows like a leak until it is full. This says whether the
// counter still grows after more runs than most of them hold, or after a few seconds.
inline constexpr int kLongestCache = 1100;
bool outlasts_caches(size_t counter, const std::function<Readings()>& rerun);

}  // namespace tensorsan
