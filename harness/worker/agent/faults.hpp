#pragma once

#include "worker/agent/agent.hpp"

namespace tensorsan::hunt {

// Turns crashes and sanitizer reports into failures. The program's own handlers still run first,
// and a signal that they deal with is no failure.
void catch_faults();

// Fails at this thread's present place.
[[noreturn]] void fail_here(Kind kind, const char* check, std::string title);

}  // namespace tensorsan::hunt
