#pragma once

#include "core/messages/failure.hpp"

namespace tensorsan {

// Whether a library only ran out of time or memory on a tensor that really is huge.
bool is_cost_of_size(const Failure& failure);

}  // namespace tensorsan
