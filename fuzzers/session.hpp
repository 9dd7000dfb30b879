#pragma once

#include "fuzzers/hooks.hpp"
#include "worker/executor/worker_state.hpp"

// Joins a fuzz target to an engine.
namespace tensorsan {

// Runs `job` and every later one from inside the engine's loop, which cannot be left.
[[noreturn]] void fuzz_for_supervisor(WorkerState& state, const Job& job);

// Hooks for an ordinary libFuzzer executable, which prints the first failure and aborts.
const FuzzHooks* fuzz_standalone(WorkerState& state, std::string_view target);

}  // namespace tensorsan
