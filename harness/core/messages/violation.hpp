#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/messages/failure.hpp"

namespace tensorsan {

// Thrown when an oracle objects. The worker adds who is to blame.
struct Violation {
  Kind kind;
  std::string_view check;
  std::string title;
  uintptr_t address = 0;  // The memory concerned, if any.
};

}  // namespace tensorsan
