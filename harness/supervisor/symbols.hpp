#pragma once

#include "protocol/failure.hpp"

namespace tensorsan {

// Keeps the top frames of each stack that lie in tested code, and names their functions.
void symbolize(Failure& failure);

}  // namespace tensorsan
