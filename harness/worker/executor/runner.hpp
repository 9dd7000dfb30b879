#pragma once

#include <span>

#include "worker/executor/worker_state.hpp"

namespace tensorsan {

// Runs a program under every oracle, and leaves what happened in `state.outcome`.
void run_program(WorkerState& state, const Program& program, std::span<const Signature> avoided,
                 bool with_history);

}  // namespace tensorsan
