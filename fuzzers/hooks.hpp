#pragma once

#include <cstddef>
#include <cstdint>

// The line between a fuzzing engine and the worker. They lie in different shared objects.
namespace tensorsan {

// With the meanings of LLVMFuzzerTestOneInput, LLVMFuzzerCustomMutator and
// LLVMFuzzerCustomCrossOver.
struct FuzzHooks {
  int (*run)(const uint8_t* data, size_t size);
  size_t (*mutate)(uint8_t* data, size_t size, size_t most, unsigned seed);
  size_t (*cross_over)(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                       uint8_t* out, size_t most, unsigned seed);
  // Where to note features. The engine clears them before each input.
  void (*count_in)(uint8_t* counters, size_t size);
};

inline constexpr size_t kFeatureCounters = 1 << 15;

// Takes libFuzzer's command line, and returns only if it cannot go on.
using FuzzEngine = void(const FuzzHooks& hooks, int count, char** arguments);

}  // namespace tensorsan
