#pragma once

#include "worker/executor/step_context.hpp"

namespace tensorsan {

// Tells a fuzzer who took part in a step, in what circumstances, and how it ended. `refusal` is the
// library's message, which stands in for the branch that it took; it is empty if the step worked.
void note_outcome(const StepContext& context, std::string_view refusal = {});

}  // namespace tensorsan
