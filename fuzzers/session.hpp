#pragma once

#include "fuzzers/hooks.hpp"
#include "worker/stage.hpp"

// Joins a fuzz target to an engine.
namespace tensorsan {

// Runs `job` and every later one from inside the engine's loop, which cannot be left.
[[noreturn]] void fuzz_for_supervisor(Stage& stage, const Job& job);

// Hooks for an ordinary libFuzzer executable, which prints the first failure and aborts.
const FuzzHooks* fuzz_standalone(Stage& stage, std::string_view target);

}  // namespace tensorsan
