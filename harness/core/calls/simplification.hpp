#pragma once

#include "core/calls/recording.hpp"
#include "core/program/minimizer.hpp"

namespace tensorsan::calls {

// Removes steps and takes changes back until each one that is left is needed. A failure that valid
// arguments can cause ends with valid arguments, where one step leads there.
Program minimize(Program program, const Recording& recording, const StillFails& still_fails);

}  // namespace tensorsan::calls
