// A tiny tensor class. It knows nothing of tensorsan: see adapter.cpp for that.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <vector>

namespace example {

// Integers or floats on the CPU. Copies of a Tensor share its elements. Failures throw.
class Tensor {
 public:
  // Takes `managed` over, even when it throws.
  static Tensor from_dlpack(DLManagedTensorVersioned* managed);
  static Tensor copy_of(const DLTensor& values);

  DLManagedTensorVersioned* to_dlpack() const;
  size_t byte_count() const { return count_ * (dtype_.bits / 8); }
  void copy_to(void* out) const;

 private:
  explicit Tensor(const DLTensor& view);

  std::shared_ptr<void> owner_;
  char* data_ = nullptr;
  DLDataType dtype_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t count_ = 1;
  bool read_only_ = false;
};

}  // namespace example
