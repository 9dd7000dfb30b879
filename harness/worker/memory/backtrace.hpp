#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/messages/failure.hpp"

namespace tensorsan {

// A native stack. It is read from unwind tables, because prebuilt code has no frame pointers.
struct Backtrace {
  std::array<uintptr_t, 40> addresses;
  int depth = 0;

  static Backtrace capture();
  std::vector<Frame> frames() const;
  // In the sanitizers' format, with no allocation, so a signal handler may call it.
  void print(int descriptor) const;
};

}  // namespace tensorsan
