#pragma once

#include <optional>

#include "core/program/descriptor.hpp"
#include "worker/memory/allocation_cap.hpp"
#include "worker/memory/guarded_memory.hpp"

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
  std::optional<AllocationCap> ration_;  // After the block, which would use it up.
  TensorView view_;
};

}  // namespace tensorsan
