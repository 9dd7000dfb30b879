#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/support/random.hpp"

// Prebuilt libraries give a fuzzer no edge coverage, so it is told what a case was and how it
// ended.
namespace tensorsan::features {

// Until this is called, notes go nowhere.
void count_in(std::span<uint8_t> counters);
bool is_counting();
void note_hash(uint64_t hash);

inline uint64_t mixed(uint64_t hash, int64_t number) { return Random(hash ^ number).next(); }
inline uint64_t mixed(uint64_t hash, std::string_view word) {
  return mixed(hash, int64_t(stable_hash(word)));
}

// One feature: a combination of words and numbers. An input that shows a new one is kept.
template <typename... Parts>
void note(const Parts&... parts) {
  uint64_t hash = 0;
  ((hash = mixed(hash, parts)), ...);
  note_hash(hash);
}

// The sign and bit length of a number, so that similar sizes are one feature.
int64_t magnitude(int64_t number);

}  // namespace tensorsan::features
