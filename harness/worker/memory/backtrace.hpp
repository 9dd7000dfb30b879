#pragma once

#include <array>
#include <cstdint>
#include <span>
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

// Fills `addresses` from this thread's stack, innermost first, and says how many there were.
size_t unwind(std::span<uintptr_t> addresses);
Frame frame_at(uintptr_t address);

}  // namespace tensorsan
