#pragma once

#include <sys/types.h>

#include "core/support/files.hpp"

namespace tensorsan::hunt {

// Gives every run the same standard input. A file is rewound, a pipe is recorded as it is passed
// on, and a terminal is left to the program.
class Input {
 public:
  Input();

  // The descriptor that the next run reads. A run that nobody sees does not get the terminal.
  Descriptor open_for_run(bool is_seen);
  // Passes on what it can, waiting at most `milliseconds`.
  void feed(int milliseconds);

 private:
  enum class Source { terminal, file, pipe };
  Source source_;
  off_t start_;
  std::string recorded_;
  bool has_ended_ = false;
  size_t sent_ = 0;
  Descriptor to_run_;
};

}  // namespace tensorsan::hunt
