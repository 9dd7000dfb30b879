#include "worker/model/native_tensor.hpp"

#include <algorithm>
#include <cstring>

namespace tensorsan {
namespace {

auto allocate(const DType& dtype, const Shape& shape, Guard guard = Guard::after,
              size_t offset = 0) {
  return std::make_shared<StorageOf<GuardedBlock>>(std::in_place, element_count(shape) * dtype.size,
                                                   "data", guard, offset);
}

}  // namespace

NativeTensor NativeTensor::from_bytes(std::string_view bytes, const DType& dtype,
                                      const Shape& shape, Guard guard, size_t offset,
                                      bool read_only) {
  const auto memory = allocate(dtype, shape, guard, offset);
  std::ranges::copy(bytes, memory->owner.as<char>());
  if (read_only) memory->owner.make_read_only();
  NativeTensor tensor(memory, TensorView::compact(memory->owner.address(), dtype, shape));
  tensor.view.read_only = read_only;
  return tensor;
}

NativeTensor NativeTensor::copy_of(const TensorView& source, const Shape& shape) {
  const auto memory = allocate(*source.dtype, shape);
  auto* next = memory->owner.as<char>();
  for (const uintptr_t element : source.addresses()) {
    std::memcpy(next, reinterpret_cast<const void*>(element), source.dtype->size);
    next += source.dtype->size;
  }
  return {memory, TensorView::compact(memory->owner.address(), *source.dtype, shape)};
}

}  // namespace tensorsan
