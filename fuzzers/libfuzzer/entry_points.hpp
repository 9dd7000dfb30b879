#pragma once

#include "fuzzers/hooks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace tensorsan {

// Sends libFuzzer's entry points to `hooks`, and their features to libFuzzer.
void connect_libfuzzer(const FuzzHooks& hooks);

}  // namespace tensorsan
