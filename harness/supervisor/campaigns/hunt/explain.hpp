#pragma once

#include "supervisor/campaigns/hunt/run.hpp"
#include "supervisor/findings/finding.hpp"

namespace tensorsan::hunt {

// The same for every run that fails for one cause: the check, and the first line of its story.
std::string id_of(const Failure& failure);

// Names the functions in a failed run's stacks, the libraries involved, and the upstream bug.
Finding explain(const Run& run);

std::string describe(const Event& event);

}  // namespace tensorsan::hunt
