#pragma once

#include "supervisor/findings/cause.hpp"
#include "supervisor/findings/normal_form.hpp"

// Experiments that show which conditions a failure needs.
namespace tensorsan {

// The cause of a normalised failure. Minimising has taken away each trait that it could; this does
// the same for types and sizes.
Cause needed_cause(const FailingProgram& minimal, const RunProgram& run);

// `program` with the trigger of another bug taken away, which is whatever that bug's `minimal`
// program has beyond a plain exchange of one float32. It may come back unchanged.
Program without_trigger(Program program, const Program& minimal);

}  // namespace tensorsan
