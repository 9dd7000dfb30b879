#include "tensor.hpp"

#include <cstring>
#include <stdexcept>

namespace example {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace

Tensor::Tensor(const DLTensor& view) : dtype_(view.dtype) {
  const auto [code, bits, lanes] = view.dtype;
  require(view.device.device_type == kDLCPU, "not on the CPU");
  require(code <= kDLFloat && lanes == 1, "unsupported element type");
  require(bits == 16 || bits == 32 || bits == 64 || (bits == 8 && code != kDLFloat), "bad width");
  require(view.ndim == 0 || (view.ndim > 0 && view.shape), "invalid shape");
  shape_.assign(view.shape, view.shape + view.ndim);
  strides_.resize(view.ndim);
  for (int axis = view.ndim - 1; axis >= 0; --axis) {
    strides_[axis] = view.strides ? view.strides[axis] : count_;  // NULL means row-major.
    require(shape_[axis] >= 0 && !__builtin_mul_overflow(count_, shape_[axis], &count_) &&
                count_ <= INT64_MAX / 8,
            "invalid extent");
  }
  require(count_ == 0 || view.data, "elements without data");
  if (count_ > 0) data_ = static_cast<char*>(view.data) + view.byte_offset;
}

Tensor Tensor::from_dlpack(DLManagedTensorVersioned* managed) {
  // First of all, so that every way out calls the deleter exactly once.
  std::shared_ptr<void> owner(managed, [](DLManagedTensorVersioned* self) {
    if (self->deleter) self->deleter(self);
  });
  require(managed->version.major == DLPACK_MAJOR_VERSION, "unsupported major version");
  Tensor tensor(managed->dl_tensor);
  tensor.owner_ = std::move(owner);
  tensor.read_only_ = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  return tensor;
}

Tensor Tensor::copy_of(const DLTensor& values) {
  const Tensor source(values);
  auto bytes = std::make_shared<std::vector<char>>(source.byte_count());
  source.copy_to(bytes->data());
  Tensor copy({bytes->data(), values.device, values.ndim, values.dtype, values.shape, nullptr, 0});
  copy.owner_ = std::move(bytes);
  return copy;
}

DLManagedTensorVersioned* Tensor::to_dlpack() const {
  // The copy of the tensor keeps the elements, shape and strides alive for the consumer.
  struct Export {
    Tensor tensor;
    DLManagedTensorVersioned managed;
  };
  auto* context = new Export{*this, {}};
  Tensor& kept = context->tensor;
  context->managed = {
      {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      context,
      [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self->manager_ctx); },
      read_only_ ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
      {data_,
       {kDLCPU, 0},
       int(shape_.size()),
       dtype_,
       kept.shape_.data(),
       kept.strides_.data(),
       0}};
  return &context->managed;
}

void Tensor::copy_to(void* out) const {
  const int size = dtype_.bits / 8;
  for (int64_t index = 0; index < count_; ++index) {
    int64_t offset = 0;
    int64_t rest = index;
    for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis]) {
      offset += rest % shape_[axis] * strides_[axis];
    }
    // The elements need not be aligned.
    std::memcpy(static_cast<char*>(out) + index * size, data_ + offset * size, size);
  }
}

}  // namespace example
