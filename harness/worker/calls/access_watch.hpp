#pragma once

#include <vector>

#include "core/values/tensor_view.hpp"
#include "worker/memory/backtrace.hpp"

namespace tensorsan::calls {

// Finds the native code that touches some guarded blocks, which a wrong result cannot tell.
//
// While it lives, the blocks are made inaccessible at each line of Python. The first access after
// that faults; its stack is added to `stacks`, and it is let through. One may live at a time, on
// the thread that holds the GIL.
class AccessWatch {
 public:
  AccessWatch(std::vector<Span> blocks, std::vector<Backtrace>& stacks);
  AccessWatch(const AccessWatch&) = delete;
  ~AccessWatch();
};

}  // namespace tensorsan::calls
