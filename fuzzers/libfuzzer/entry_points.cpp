#include "fuzzers/libfuzzer/entry_points.hpp"

namespace {

const tensorsan::FuzzHooks* connected = nullptr;

// libFuzzer treats what lies in this section as it does edge counters.
[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] alignas(
    64) uint8_t features[tensorsan::kFeatureCounters];

}  // namespace

void tensorsan::connect_libfuzzer(const FuzzHooks& hooks) {
  connected = &hooks;
  hooks.count_in(features, sizeof features);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return connected->run(data, size);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return connected->mutate(data, size, most, seed);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t most,
                                            unsigned seed) {
  return connected->cross_over(data, size, other, other_size, out, most, seed);
}
