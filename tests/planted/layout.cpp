#include "layout.hpp"

#include <algorithm>
#include <cstring>

namespace planted {
namespace {

bool is_supported(DLDataType type) {
  if (type.lanes != 1) return false;
  switch (type.code) {
    case kDLInt:
    case kDLUInt:
      return type.bits == 8 || type.bits == 16 || type.bits == 32 || type.bits == 64;
    case kDLFloat:
      return type.bits == 16 || type.bits == 32 || type.bits == 64;
    case kDLBfloat:
      return type.bits == 16;
    case kDLComplex:
      return type.bits == 64 || type.bits == 128;
    case kDLBool:
      return type.bits == 8;
    default:
      return false;
  }
}

}  // namespace

const char* prototype_problem(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU) return "only CPU memory is supported";
  if (!is_supported(tensor.dtype)) return "unsupported element type";
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape)) return "invalid rank or shape";
  int64_t bytes = element_size(tensor);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] < 0) return "negative extent";
    // Empty axes count as 1, so that the strides of an empty tensor cannot overflow either.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(tensor.shape[axis], 1), &bytes)) {
      return "too many elements";
    }
  }
  return nullptr;
}

const char* tensor_problem(const DLTensor& tensor) {
  if (const char* problem = prototype_problem(tensor)) return problem;
  if (element_count(tensor) == 0) return nullptr;
  if (!tensor.data) return "elements without data";
  int64_t below = 0;
  int64_t above = 0;
  for (int axis = 0; tensor.strides && axis < tensor.ndim; ++axis) {
    const int64_t last = (tensor.shape[axis] - 1) * element_size(tensor);
    int64_t& side = tensor.strides[axis] < 0 ? below : above;
    int64_t reach = 0;
    if (__builtin_mul_overflow(last, tensor.strides[axis], &reach) ||
        __builtin_add_overflow(side, reach, &side)) {
      return "strides too large";
    }
  }
  return nullptr;
}

int64_t element_count(const DLTensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) count *= tensor.shape[axis];
  return count;
}

bool is_compact(const DLTensor& tensor) {
  if (!tensor.strides || element_count(tensor) == 0) return true;
  int64_t expected = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

void write_compact_strides(const DLTensor& tensor, int64_t* strides) {
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(tensor.shape[axis], 1);
  }
}

void copy_elements(const DLTensor& from, void* to) {
  const int64_t count = element_count(from);
  if (count == 0) return;
  const int64_t size = element_size(from);
  const char* first = static_cast<const char*>(from.data) + from.byte_offset;
  if (is_compact(from)) {
    std::memcpy(to, first, count * size);
    return;
  }
  for (int64_t index = 0; index < count; ++index) {
    int64_t offset = 0;
    int64_t rest = index;
    for (int axis = from.ndim - 1; axis >= 0; --axis) {
      offset += rest % from.shape[axis] * from.strides[axis];
      rest /= from.shape[axis];
    }
    std::memcpy(static_cast<char*>(to) + index * size, first + offset * size, size);
  }
}

}  // namespace planted
