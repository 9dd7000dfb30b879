#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/program.hpp"

namespace tensorsan {

struct Options {
  std::vector<std::string> operands;
  std::vector<std::string> pythons;
  std::vector<std::string> libraries;
  std::vector<std::string> scenarios;
  std::optional<uint64_t> seed;
  std::optional<double> seconds;
  std::optional<uint64_t> programs;
  std::optional<int> jobs;
  std::optional<int> attempts;
  std::optional<Sanitizer> sanitizer;
  std::optional<Scheduler> scheduler;
  std::vector<std::string> targets;
  std::string blas;
  std::string kernels;
  std::string julia;
  std::string out;
  bool compute_sanitizer = false;
  bool fail_fast = false;
  bool quick = false;
  bool gdb = false;
  bool help = false;

  // Throws InputError if there are several.
  std::string python() const;
};

// `arguments[0]` is the command, and `accepted` names its options. Throws InputError.
// With `takes_command`, all that follows the first operand belongs to that other program.
Options parse_options(std::span<char*> arguments, std::string_view accepted,
                      bool takes_command = false);
std::string describe_options(std::string_view accepted);

}  // namespace tensorsan
