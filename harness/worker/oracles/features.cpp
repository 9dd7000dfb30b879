#include "worker/oracles/features.hpp"

#include <bit>

namespace tensorsan::features {
namespace {

std::span<uint8_t> table;

}  // namespace

void count_in(std::span<uint8_t> counters) { table = counters; }

bool is_counting() { return !table.empty(); }

// Set, not counted: libFuzzer would take each order of magnitude for a new feature.
void note_hash(uint64_t hash) {
  if (!table.empty()) table[hash % table.size()] = 1;
}

int64_t magnitude(int64_t number) {
  return number < 0 ? -int64_t(std::bit_width(-uint64_t(number)))
                    : int64_t(std::bit_width(uint64_t(number)));
}

}  // namespace tensorsan::features
