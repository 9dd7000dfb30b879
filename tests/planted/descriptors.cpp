// The faults of descriptor_faults.def that lie in the import.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "array.hpp"

namespace planted {
namespace {

void read_once(int64_t value) { [[maybe_unused]] const volatile int64_t kept = value; }

void touch(const DLTensor& tensor, int64_t byte) {
  read_once(static_cast<const char*>(tensor.data)[tensor.byte_offset + byte]);
}

// Only for a huge tensor, so that everyday ones stay quick.
void spend(int64_t count) {
  if (count < int64_t{1} << 31) return;
  if (has(Fault::slow_on_huge)) {
    for (volatile int64_t visited = 0; visited < count;) visited = visited + 1;
  }
  if (has(Fault::hungry_on_huge)) read_once(std::vector<char>(count, 1).back());
}

}  // namespace

void misread_fields(DLTensor& tensor) {
  if (has(Fault::negative_rank_unchecked) && tensor.shape) {
    for (int axis = 0; axis != tensor.ndim; ++axis) read_once(tensor.shape[axis]);
  }
  if (has(Fault::null_data_unchecked) && !tensor.data) tensor.data = &is_selected;
  if (has(Fault::rank_in_8_bits) && tensor.ndim > 0) tensor.ndim = uint8_t(tensor.ndim);
  if (has(Fault::lanes_in_8_bits)) tensor.dtype.lanes = uint8_t(tensor.dtype.lanes);
  if (has(Fault::width_rounded_down)) tensor.dtype.bits = tensor.dtype.bits / 8 * 8;
  if (has(Fault::byte_offset_in_32_bits)) tensor.byte_offset = uint32_t(tensor.byte_offset);
  if (has(Fault::opencl_taken_for_cpu) && tensor.device.device_type == kDLOpenCL) {
    tensor.device.device_type = kDLCPU;
  }
}

void mishandle_view(DLTensor& view) {
  const int64_t count = element_count(view);
  spend(count);
  for (int axis = 0; axis < view.ndim; ++axis) {
    int64_t& stride = view.strides[axis];
    if (has(Fault::stride_in_32_bits)) stride = int32_t(stride);
    if (has(Fault::extent_in_32_bits)) view.shape[axis] = uint32_t(view.shape[axis]);
    if (has(Fault::stride_as_divisor) && axis > 0) {
      read_once(view.strides[axis - 1] / stride);
    }
  }
  if (has(Fault::address_rounded_down)) {
    view.data = static_cast<char*>(view.data) - uintptr_t(view.data) % element_size(view);
  }
  const bool ascends = std::all_of(view.strides, view.strides + view.ndim,
                                   [](int64_t stride) { return stride > 0; });
  if (has(Fault::overlap_taken_for_dense) && count > 0 && ascends)
    touch(view, byte_count(view) - 1);
  if (has(Fault::empty_data_touched)) touch(view, 0);
}

}  // namespace planted
