#pragma once

#include <span>
#include <string>

#include "core/support/random.hpp"
#include "fuzzers/hooks.hpp"

namespace tensorsan {

// Stands in where the compiler has no libFuzzer, as GCC has not. It follows features, but no edge
// coverage. New inputs go to the first folder.
[[noreturn]] void run_plain_engine(const FuzzHooks& hooks, std::span<const std::string> corpus,
                                   Random random);

}  // namespace tensorsan
