#pragma once

#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan {

// A guard page stops a stray access at its first byte. If the finding is one beside a product's
// operand, this moves the operand away from the page, and puts the farthest access in the title.
void measure_reach(Worker& worker, Finding& finding);

}  // namespace tensorsan
