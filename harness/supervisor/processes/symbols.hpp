#pragma once

#include "core/messages/failure.hpp"

namespace tensorsan {

// A line of Python or Julia. Those come first in a stack, before its native frames.
inline bool is_script_line(const Frame& frame) { return frame.module.empty(); }

// The code on such a line; empty if its file cannot be read.
std::string source_text(const Frame& frame);

// In the sanitizer, the C and C++ libraries, or tensorsan itself.
bool is_plumbing(const Frame& frame);

// Keeps the top frames of each stack that lie in tested code, and names their functions. Source
// lines need a symbolizer, which may take a second for a large library.
void symbolize(Failure& failure, bool with_lines = true);

}  // namespace tensorsan
