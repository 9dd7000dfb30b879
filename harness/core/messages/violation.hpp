#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/messages/failure.hpp"

namespace tensorsan {

// Thrown when an oracle objects. The worker adds who is to blame.
struct Violation {
  Kind kind;
  std::string_view check;
  std::string title;
  uintptr_t address = 0;  // The memory concerned, if any.

  // How a script sees the same fault: Python statements that run after the failing step. Without
  // them a script only waits for a crash. They may use tensorsan/export/standalone, and these:
  //   subject    the harmed handle, or else the step's result, or else its operand
  //   operand    the step's first operand, or the producer that it made
  //   last       the result of the step's last call
  //   expected   the values last given to transcript::note_expected
  //   error      the exception that the step raised
  //   steps      a function that runs the whole program
  //   before(X)  the value of X before the step
  //   values(T), last_value(T), shape(T), dtype(T), address(T), is_writable(T), descriptor(T) and
  //   check_export(T), for one of the first three words, in any runtime
  std::string assertion = {};
  std::string_view breach = {};  // As in Failure.

  Violation shown_by(std::string_view statements) && {
    assertion = statements;
    return std::move(*this);
  }
};

}  // namespace tensorsan
