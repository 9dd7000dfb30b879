// The producer, with its planted faults.
#include "array.hpp"

#include <algorithm>
#include <cstdlib>
#include <type_traits>

namespace planted {
namespace {

template <class Managed>
constexpr bool is_versioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* capsule_name = is_versioned<Managed> ? "dltensor_versioned" : "dltensor";

int64_t live_exports = 0;
long asked_major = DLPACK_MAJOR_VERSION;

void count_exports(int change) {
  const std::lock_guard lock(exports_mutex);
  live_exports += change;
}

PyGILState_STATE take_gil_and_count_down() {
  if (has(Fault::gil_mutex_deadlock)) {
    const std::lock_guard lock(exports_mutex);
    --live_exports;
    return PyGILState_Ensure();
  }
  const PyGILState_STATE state = PyGILState_Ensure();
  count_exports(-1);
  return state;
}

void drop_reference(PyObject* array) {
  // Once the interpreter has ended, a leak is the only safe choice.
  if (!Py_IsInitialized() && !has(Fault::deleter_after_shutdown)) return;
  if (has(Fault::deleter_without_gil)) {
    Py_XDECREF(array);
    count_exports(-1);
    return;
  }
  const PyGILState_STATE state = take_gil_and_count_down();
  if (!has(Fault::deleter_keeps_reference)) Py_XDECREF(array);
  PyGILState_Release(state);
}

template <class Managed>
void delete_export(Managed* managed) {
  drop_reference(static_cast<PyObject*>(managed->manager_ctx));
  if (!has(Fault::deleter_leaks_struct)) std::free(managed);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
  if (has(Fault::deleter_writes_freed_struct)) managed->manager_ctx = nullptr;
}

// Each export has its own shape and strides, so a careless consumer cannot damage the array's.
DLTensor describe(const Array& array, int64_t* axes) {
  DLTensor tensor = array.view;
  static int64_t shared_axes[128];
  if (has(Fault::export_shares_shape) && tensor.ndim <= 64) axes = shared_axes;
  tensor.shape = axes;
  tensor.strides = std::copy_n(array.view.shape, tensor.ndim, axes);
  const int64_t unit = has(Fault::strides_exported_in_bytes) ? element_size(tensor) : 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    tensor.strides[axis] = array.view.strides[axis] * unit;
  }
  if (has(Fault::null_strides_exported) && is_compact(tensor)) tensor.strides = nullptr;
  if (has(Fault::byte_offset_exported_twice)) tensor.byte_offset = array.imported_offset;
  return tensor;
}

template <class Managed>
Managed* new_export(PyObject* self, bool copied, bool keep_alive) {
  const Array& array = as_array(self);
  const size_t size = sizeof(Managed) + 2 * sizeof(int64_t) * array.view.ndim;
  auto* managed = static_cast<Managed*>(std::calloc(1, size));
  if (!managed) {
    PyErr_NoMemory();
    return nullptr;
  }
  managed->dl_tensor = describe(array, reinterpret_cast<int64_t*>(managed + 1));
  if (has(Fault::crowded_export_borrows) && live_exports >= 30) keep_alive = false;
  managed->manager_ctx = keep_alive ? Py_NewRef(self) : nullptr;
  managed->deleter = delete_export<Managed>;
  if constexpr (is_versioned<Managed>) {
    if (!has(Fault::version_not_written)) {
      managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    }
    if (has(Fault::major_version_echoed)) managed->version.major = asked_major;
    if (has(Fault::read_only_taken_for_copy) && array.read_only) copied = true;
    if (array.read_only) managed->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
    if (copied && !has(Fault::copied_flag_missing)) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  }
  if (has(Fault::type_refcount_leak)) Py_INCREF(array_type);
  count_exports(1);
  return managed;
}

template <class Managed>
const char* exported_name() {
  return has(Fault::versioned_under_legacy_name) ? "dltensor" : capsule_name<Managed>;
}

template <class Managed>
void destroy_capsule(PyObject* capsule) {
  if (has(Fault::destructor_clears_exception)) PyErr_Clear();
  const char* name =
      has(Fault::destructor_ignores_rename) ? PyCapsule_GetName(capsule) : exported_name<Managed>();
  if (!PyCapsule_IsValid(capsule, name)) return;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
  managed->deleter(managed);
}

template <class Managed>
PyObject* new_capsule(PyObject* self, bool copied) {
  auto* managed = new_export<Managed>(self, copied, !has(Fault::export_without_reference));
  if (!managed) return nullptr;
  const PyCapsule_Destructor destructor =
      has(Fault::capsule_without_destructor) ? nullptr : destroy_capsule<Managed>;
  PyObject* capsule = PyCapsule_New(managed, exported_name<Managed>(), destructor);
  if (!capsule) {
    managed->deleter(managed);
    if (has(Fault::double_free_on_allocation_failure)) std::free(managed);
  }
  return capsule;
}

PyObject* export_capsule(PyObject* self, bool versioned, Copy copy) {
  const bool copies = (copy == Copy::always && !has(Fault::export_ignores_copy)) ||
                      (copy == Copy::never && has(Fault::copy_false_copies));
  if (!versioned && !copies && as_array(self).read_only && !has(Fault::read_only_lost_in_legacy)) {
    return fail(PyExc_BufferError, "a legacy capsule cannot be marked read-only");
  }
  PyObject* source = copies ? new_copy(as_array(self).view, {}) : Py_NewRef(self);
  if (!source) return nullptr;
  const bool flagged = copies || (copy == Copy::never && has(Fault::copied_flag_on_view));
  PyObject* capsule = versioned ? new_capsule<DLManagedTensorVersioned>(source, flagged)
                                : new_capsule<DLManagedTensor>(source, flagged);
  Py_DECREF(source);
  return capsule;
}

}  // namespace

DLManagedTensorVersioned* export_versioned(PyObject* self, bool keep_alive) {
  return new_export<DLManagedTensorVersioned>(self, false, keep_alive);
}

PyObject* to_dlpack(PyObject* self, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"stream", "max_version", "dl_device", "copy", nullptr};
  PyObject* stream = Py_None;
  PyObject* max_version = Py_None;
  PyObject* device = Py_None;
  PyObject* copy_argument = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO", const_cast<char**>(names),
                                   &stream, &max_version, &device, &copy_argument)) {
    return nullptr;
  }
  if (!has(Fault::dl_device_ignored) && !require_cpu(device)) return nullptr;
  if (stream != Py_None) return fail(PyExc_ValueError, "the CPU has no streams");
  long major = 0;
  long minor = 0;
  if (max_version != Py_None && !parse_pair(max_version, major, minor)) return nullptr;
  Copy copy{};
  if (!parse_copy(copy_argument, copy)) return nullptr;
  if (has(Fault::major_version_echoed)) asked_major = major;
  if (has(Fault::copy_ignored_with_device) && device != Py_None) copy = Copy::if_needed;
  if (has(Fault::device_argument_released) && device != Py_None) Py_DECREF(device);
  return export_capsule(self, major >= DLPACK_MAJOR_VERSION, copy);
}

}  // namespace planted
