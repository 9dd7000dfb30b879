#pragma once

#include <string>
#include <vector>

#include "core/messages/failure.hpp"

namespace tensorsan {

// Where tested code faulted, in terms that outlast a rebuild: no path, line or address.
struct Location {
  std::string module;    // The file's name without its version, such as "libopenblas".
  std::string function;  // In a stripped library it is empty, or a remark in parentheses.

  bool is_named() const { return !function.empty() && !function.starts_with('('); }
  bool operator==(const Location&) const = default;
};

// The frames of `stack` in tested code, innermost first. That leaves out scripts, the interpreter,
// the sanitizer, the C and C++ libraries with their templates, and tensorsan itself. It also leaves
// out the callers of Python code, which are not to blame for what that code does.
std::vector<Frame> tested_frames(const std::vector<Frame>& stack, size_t most);
// The same for the stack of the faulting instruction; empty if the failure has none.
std::vector<Frame> faulting_frames(const Failure& failure, size_t most);

Location location_of(const Frame& frame);
// That of the innermost faulting frame, or an empty one.
Location fault_location(const Failure& failure);

}  // namespace tensorsan
