// libFuzzer as a library, which `tensorsan fuzz` preloads into the tested interpreter. Any
// instrumented module that is loaded later then reports its coverage here.
#include "fuzzers/libfuzzer/entry_points.hpp"

extern "C" int LLVMFuzzerRunDriver(int* count, char*** arguments,
                                   int (*run)(const uint8_t*, size_t));

// The linker sends libFuzzer's call here, so that the worker keeps its own last words.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __wrap___sanitizer_set_death_callback(void (*)()) {}

extern "C" [[gnu::visibility("default")]] void tensorsan_libfuzzer(
    const tensorsan::FuzzHooks& hooks, int count, char** arguments) {
  tensorsan::connect_libfuzzer(hooks);
  LLVMFuzzerRunDriver(&count, &arguments, LLVMFuzzerTestOneInput);
}
