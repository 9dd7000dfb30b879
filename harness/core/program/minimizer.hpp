#pragma once

#include <functional>

#include "core/program/program.hpp"

namespace tensorsan {

using StillFails = std::function<bool(const Program&)>;

// Removes steps, then simplifies arguments, until no single change keeps `still_fails` true.
// Every program that it tries is valid. To stop early, answer false from then on.
Program minimize(Program program, const StillFails& still_fails);

}  // namespace tensorsan
