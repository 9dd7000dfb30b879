#pragma once

#include <span>

#include "worker/stage.hpp"

namespace tensorsan {

// Runs a program under every oracle, and leaves what happened in `stage.outcome`.
void run_program(Stage& stage, const Program& program, std::span<const Signature> avoided,
                 bool with_history);

}  // namespace tensorsan
