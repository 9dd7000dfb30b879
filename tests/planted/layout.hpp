// Tensor arithmetic for both planted libraries. No fault is planted here.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>

namespace planted {

// Why no tensor can have this device, type and shape, or null. Reads no other field.
const char* prototype_problem(const DLTensor& tensor);
// The same for a tensor with data.
const char* tensor_problem(const DLTensor& tensor);

// The rest take only tensors that have no problem.
inline int64_t element_size(const DLTensor& tensor) { return tensor.dtype.bits / 8; }
int64_t element_count(const DLTensor& tensor);
inline size_t byte_count(const DLTensor& tensor) {
  return element_count(tensor) * element_size(tensor);
}
bool is_compact(const DLTensor& tensor);
void write_compact_strides(const DLTensor& tensor, int64_t* strides);
void copy_elements(const DLTensor& from, void* to);

}  // namespace planted
