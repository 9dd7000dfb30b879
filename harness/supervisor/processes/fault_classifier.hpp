#pragma once

#include <optional>
#include <string_view>

#include "core/messages/failure.hpp"

namespace tensorsan {

// Whose process ended, which decides what counts as a fault.
enum class Ended {
  worker,   // It has no reason to end, so every end is one, except a kill from outside.
  program,  // The user's own program may exit as it likes; only a crash is one.
};

// The fault that ended a process: the one that its `log` reports, or else what its wait `status`
// shows. Only the first kind has a `log` in the result if the process is the user's program.
std::optional<Failure> classify_fault(Ended process, std::string_view log, int status);

}  // namespace tensorsan
