#pragma once

#include <string_view>

#include "core/messages/failure.hpp"

// What follows from the name of a failed check. Both sides need it, and a stored signature keeps
// only that name, so it is a table and not a member of the oracles.
namespace tensorsan {

// A dying worker logs this line if our own allocation cap has made one of its requests fail.
inline constexpr std::string_view kCapRefusedLine = "\ntensorsan-cap: it refused a request\n";
// The check of a trap in tensorsan's own code, such as one of its UBSan checks.
inline constexpr const char* kOwnTrap = "own-trap";

enum class Severity {
  recoverable,  // The process is sound: the bad memory, if any, will not be touched again.
  corrupting,   // The worker must be replaced.
};

struct Check {
  std::string_view name;
  Severity severity = Severity::corrupting;
  // It is measured over many runs of a whole program, so no one step is at fault.
  bool is_drift = false;
  // It depends on earlier calls, so each attempt to reproduce it needs a new process.
  bool needs_fresh_process = false;
  // Most libraries end this way when an allocation is made to fail.
  bool is_usual_without_memory = false;
  // A correct library may end this way when it is given a huge tensor.
  bool is_usual_when_huge = false;
};

// A check that the table does not list has the defaults.
Check check_named(std::string_view name);

// Wrong values and breaches of a protocol are recoverable under any check.
Severity severity_of(Kind kind, std::string_view check);

}  // namespace tensorsan
