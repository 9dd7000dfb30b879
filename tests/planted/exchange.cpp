// The C exchange API, with its planted faults.
#include "array.hpp"

#include <algorithm>
#include <cstdlib>

namespace planted {
namespace {

void delete_allocation(DLManagedTensorVersioned* managed) {
  std::free(managed->dl_tensor.data);
  std::free(managed);
}

// Uses no Python, since the caller need not hold the GIL.
int allocate(DLTensor* prototype, DLManagedTensorVersioned** out, void* context,
             void (*set_error)(void*, const char*, const char*)) {
  const auto report = [&](const char* kind, const char* message) {
    if (!has(Fault::exchange_allocator_silent)) set_error(context, kind, message);
    return -1;
  };
  *out = nullptr;
  if (const char* problem = prototype_problem(*prototype)) return report("BufferError", problem);
  const int rank = prototype->ndim;
  const size_t bytes =
      has(Fault::exchange_allocator_too_small) ? element_count(*prototype) : byte_count(*prototype);
  auto* managed = static_cast<DLManagedTensorVersioned*>(
      std::calloc(1, sizeof(DLManagedTensorVersioned) + 2 * sizeof(int64_t) * rank));
  void* data = bytes > 0 ? std::calloc(1, bytes) : nullptr;
  if (!managed || (bytes > 0 && !data)) {
    std::free(managed);
    std::free(data);
    return report("MemoryError", "out of memory");
  }
  auto* shape = reinterpret_cast<int64_t*>(managed + 1);
  int64_t* strides = std::copy_n(prototype->shape, rank, shape);
  if (has(Fault::exchange_allocator_uses_strides) && prototype->strides) {
    std::copy_n(prototype->strides, rank, strides);
  } else {
    write_compact_strides(*prototype, strides);
  }
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->deleter = delete_allocation;
  managed->dl_tensor = {data, {kDLCPU, 0}, rank, prototype->dtype, shape, strides, 0};
  *out = managed;
  return 0;
}

int export_owning(void* object, DLManagedTensorVersioned** out) {
  *out = export_versioned(static_cast<PyObject*>(object),
                          !has(Fault::exchange_export_without_reference));
  if (!*out) return -1;
  if (has(Fault::exchange_export_loses_read_only)) (*out)->flags = 0;
  return 0;
}

int import_owning(DLManagedTensorVersioned* managed, void** out) {
  const Owner owner = has(Fault::exchange_import_leaks) ? Owner{} : owner_of(managed);
  *out = import_versioned(managed, owner, Copy::if_needed);
  return *out ? 0 : -1;
}

int export_borrowed(void* object, DLTensor* out) {
  if (as_array(object).read_only) {
    fail(PyExc_BufferError, "a bare DLTensor cannot be marked read-only");
    return -1;
  }
  *out = as_array(object).view;
  return 0;
}

int current_stream(DLDeviceType device, int32_t /*id*/, void** out) {
  *out = nullptr;
  if (device == kDLCPU) return 0;
  fail(PyExc_BufferError, "only the CPU is supported");
  return -1;
}

}  // namespace

PyObject* new_exchange_capsule() {
  static DLPackExchangeAPI table = {
      .header = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, nullptr},
      .managed_tensor_allocator = allocate,
      .managed_tensor_from_py_object_no_sync = export_owning,
      .managed_tensor_to_py_object_no_sync = import_owning,
      .dltensor_from_py_object_no_sync = export_borrowed,
      .current_work_stream = has(Fault::exchange_stream_entry_null) ? nullptr : current_stream,
  };
  return PyCapsule_New(&table, "dlpack_exchange_api", nullptr);
}

}  // namespace planted
