#pragma once

#include "supervisor/campaigns/hunt/run.hpp"
#include "supervisor/findings/finding.hpp"

namespace tensorsan::hunt {

// Names the functions in a failed run's stacks, the libraries involved, and the upstream bug.
// The id is the same for every run that fails for one cause, wherever the files and lines are.
Finding explain(const Run& run);

// What earlier releases called it, as their baselines still do. It depends on a line's number.
std::string first_id_of(const Failure& failure);

std::string describe(const Event& event);

}  // namespace tensorsan::hunt
