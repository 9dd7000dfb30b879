#pragma once

#include "worker/agent/agent.hpp"

namespace tensorsan::hunt {

// Puts this thread's Julia lines into the failure's last place. False if there are none.
bool add_julia_lines(Failure& failure);

}  // namespace tensorsan::hunt
