#pragma once

#include <functional>
#include <optional>

#include "core/messages/failure.hpp"
#include "core/program/program.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan {

struct FailingProgram {
  Program program;
  Failure failure;
};

// Runs a program. When time is up, it returns an empty result instead.
using RunProgram = std::function<Result(const Program&)>;

// Minimises `failing`, and rewrites what the minimiser leaves to chance, such as how a tensor got
// its third axis. Two seeds that meet one bug should end with the same conditions.
void normalize(FailingProgram& failing, const RunProgram& run);

// Whether the failure also shows when the tensor that step `index` makes is larger.
bool fails_when_larger(const FailingProgram& failing, size_t index, const RunProgram& run);

}  // namespace tensorsan
