#pragma once

#include "core/program/program.hpp"

namespace tensorsan {

// Drops the steps that use a handle which is undefined or dropped, and numbers the rest from t0.
Program repaired(Program program);

}  // namespace tensorsan
