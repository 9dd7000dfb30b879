#pragma once

#include <optional>
#include <string>

#include "core/program/program.hpp"

// The settings that campaigns of every kind share.
namespace tensorsan {

// The interpreter under test, and how its workers are watched.
struct Environment {
  std::string python = {};                  // Empty for the one that tensorsan is installed for.
  std::string julia = {};                   // Empty for the one on PATH.
  std::optional<Sanitizer> sanitizer = {};  // ASan if unset, or a reproducer's own.
  bool compute_sanitizer = false;
  uint64_t memory_cap = 0;                  // For each worker, in bytes; 0 for none.
  std::optional<double> call_timeout = {};  // In seconds.
};

// A search ends at whichever limit comes first.
struct Budget {
  std::optional<double> seconds = {};
  std::optional<uint64_t> programs = {};

  // Itself, unless it sets no limit at all.
  Budget or_seconds(double usual) const { return seconds || programs ? *this : Budget{usual}; }
};

struct SearchSettings {
  Environment environment = {};
  Budget budget = {};
  std::optional<uint64_t> seed = {};  // Drawn at random if unset.
  std::optional<int> jobs = {};
  bool fail_fast = false;
  std::optional<Scheduler> scheduler = {};
  int steps = 0;  // About the most in one program; 0 leaves it to each scenario.
};

// Where the results go, and what they are compared with.
struct Destination {
  std::string folder = {};    // Empty if nothing is to be stored.
  std::string baseline = {};  // Empty for none.
  bool is_strict = false;     // Failures that need invalid input fail the run too.
};

}  // namespace tensorsan
