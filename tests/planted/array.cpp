// Builds planted arrays from tensors that have been checked.
#include "array.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <semaphore>
#include <utility>

namespace planted {
namespace {

char* first_element(const DLTensor& tensor) {
  if (element_count(tensor) == 0) return nullptr;
  char* data = static_cast<char*>(tensor.data);
  if (has(Fault::byte_offset_ignored)) return data;
  if (has(Fault::byte_offset_in_elements)) return data + tensor.byte_offset * element_size(tensor);
  return data + tensor.byte_offset;
}

void write_axes(const DLTensor& from, DLTensor& to) {
  if (has(Fault::scalar_shape_dereferenced)) to.shape[0] = from.shape[0];
  std::copy_n(from.shape, from.ndim, to.shape);
  if (from.strides || has(Fault::null_strides_dereferenced)) {
    std::copy_n(from.strides, from.ndim, to.strides);
  } else if (has(Fault::null_strides_column_major)) {
    for (int axis = 0; axis < from.ndim; ++axis) {
      to.strides[axis] = axis == 0 ? 1 : to.strides[axis - 1] * from.shape[axis - 1];
    }
  } else {
    write_compact_strides(from, to.strides);
  }
}

void log_import() {
  static std::array<void*, 256> entries;
  static size_t count = 0;
  std::free(std::exchange(entries[count++ % entries.size()], std::malloc(16)));
}

std::binary_semaphore hidden_lock(1);

void allocate_under_hidden_lock() {
  PyThreadState* saved = PyEval_SaveThread();
  hidden_lock.acquire();
  void* volatile scratch = std::malloc(8);
  std::free(scratch);
  hidden_lock.release();
  PyEval_RestoreThread(saved);
}

PyObject* out_of_memory(Owner owner) {
  if (!has(Fault::leak_on_allocation_failure)) owner.release();
  return PyErr_NoMemory();
}

}  // namespace

void Owner::release() const {
  const KeepException keep;
  if (has(Fault::has_hidden_lock)) {
    hidden_lock.acquire();
    hidden_lock.release();
  }
  if (destroy) destroy(pointer);
}

PyObject* new_view(const DLTensor& tensor, bool read_only, Owner owner) {
  const size_t room = has(Fault::rank_overflows_buffer) ? 8 : std::max(tensor.ndim, 1);
  auto* axes = static_cast<int64_t*>(std::malloc(2 * room * sizeof(int64_t)));
  Array* array = axes ? PyObject_New(Array, array_type) : nullptr;
  if (!array && !has(Fault::unchecked_allocation)) {
    std::free(axes);
    return out_of_memory(owner);
  }
  array->view = {
      first_element(tensor), {kDLCPU, 0}, tensor.ndim, tensor.dtype, axes, axes + room, 0};
  write_axes(tensor, array->view);
  mishandle_view(array->view);
  if (has(Fault::import_overruns_own_block) && tensor.ndim == 3) axes[2 * room] = 0;
  if (has(Fault::keeps_bounded_log)) log_import();
  if (has(Fault::has_hidden_lock)) allocate_under_hidden_lock();
  static int imports = 0;
  if (has(Fault::thousandth_import_leaks) && ++imports % 1000 == 0) owner = {};
  array->imported_offset = tensor.byte_offset;
  array->read_only = read_only;
  array->owner = owner;
  if (has(Fault::import_deletes_early)) {
    array->owner = {};
    owner.release();
  }
  return &array->base;
}

PyObject* new_copy(const DLTensor& tensor, Owner owner) {
  void* data = std::malloc(std::max<size_t>(byte_count(tensor), 1));
  if (!data) return out_of_memory(owner);
  DLTensor compact = tensor;
  compact.strides = nullptr;
  copy_elements(has(Fault::copy_ignores_strides) ? compact : tensor, data);
  if (has(Fault::large_copy_loses_tail) && byte_count(tensor) > 16384) {
    static_cast<char*>(data)[byte_count(tensor) - 1] = -1;
  }
  compact.data = data;
  compact.byte_offset = 0;
  PyObject* copy = new_view(compact, false, {data, std::free});
  // Not earlier: the shape belongs to the owner too.
  if (!has(Fault::copy_leaks_source)) owner.release();
  return copy;
}

}  // namespace planted
