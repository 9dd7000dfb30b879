#pragma once

#include "worker/agent/agent.hpp"

namespace tensorsan::hunt {

// Turns crashes and sanitizer reports into failures. The program's own handlers still run first,
// and a signal that they deal with is no failure.
void catch_faults();

// Reports that Python was called here without the GIL. It returns only if the hunt excuses that.
void report_missing_gil(std::string title);

Place this_place(const std::string& what);

}  // namespace tensorsan::hunt
