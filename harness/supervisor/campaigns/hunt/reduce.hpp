#pragma once

#include <functional>

#include "core/messages/journal.hpp"

namespace tensorsan::hunt {

// Whether the program fails under just these events; nothing once there is no time to find out.
using StillFails = std::function<std::optional<bool>(const std::vector<Event>&)>;

// Shrinks `events`, under which the program has failed. True if no single one can then be left out.
bool reduce(std::vector<Event>& events, const StillFails& still_fails);

}  // namespace tensorsan::hunt
