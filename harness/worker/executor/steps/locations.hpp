#pragma once

#include "worker/executor/step_context.hpp"

namespace tensorsan {

// Locates the step's result, which should hold `expected`. If its export shows other values and the
// library's own reading does not, the export is wrong and not this step. The result then has no
// location, so that the fault is blamed on a step that exports it.
void locate_result(StepContext& context, const Contents& expected, bool is_strided);

// A result of a type that we have no name for has no location either, so no other oracle would see
// that its elements are too large for the memory that it shares with `sent`.
void check_element_size(StepContext& context, const TensorView& sent);

// If the model cannot see the result's memory, wrong values would show only in later steps, and be
// blamed on each of them.
void check_by_reading(StepContext& context);

}  // namespace tensorsan
