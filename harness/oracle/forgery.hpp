#pragma once

#include <optional>

#include "oracle/guarded_memory.hpp"
#include "oracle/memory_ration.hpp"
#include "program/descriptor.hpp"

namespace tensorsan {

// The descriptor of a `forge` step, and exactly the memory that it claims.
class Forgery {
 public:
  // Throws std::bad_alloc if that memory cannot be had.
  explicit Forgery(const Step& forge);

  const RawDescriptor descriptor;

  // Where its elements are. Those of a type that we cannot read are given as bytes.
  const TensorView& view() const { return view_; }
  Span memory() const { return {block_.address(), block_.address() + size_}; }

 private:
  void fill();

  size_t size_;
  GuardedBlock block_;
  std::optional<MemoryRation> ration_;  // After the block, which would use it up.
  TensorView view_;
};

// The address of the element whose every index is the highest. The view must have elements.
uintptr_t last_element(const TensorView& view);

}  // namespace tensorsan
