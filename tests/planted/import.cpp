// The consumer, with its planted faults.
#include "array.hpp"

#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace planted {
namespace {

template <class Managed>
void call_deleter(void* pointer) {
  if (has(Fault::import_never_deletes)) return;
  if (has(Fault::legacy_import_never_deletes) && std::is_same_v<Managed, DLManagedTensor>) return;
  auto* managed = static_cast<Managed*>(pointer);
  if (managed->deleter || has(Fault::null_deleter_called)) managed->deleter(managed);
}

PyObject* refuse(Owner owner, const char* reason) {
  owner.release();
  return fail(PyExc_BufferError, reason);
}

void stall_if_planted(const DLTensor& tensor) {
  if (has(Fault::hang_on_import) && !is_compact(tensor)) {
    const std::lock_guard outer(exports_mutex);
    const std::lock_guard inner(exports_mutex);
  }
  if (has(Fault::spin_on_import)) {
    // A walk in blocks whose size can be zero. Volatile, as an endless loop may be optimised out.
    volatile int64_t position = 0;
    while (position <= element_count(tensor)) position = position + element_count(tensor);
  }
}

PyObject* import_tensor(DLTensor tensor, uint64_t flags, Owner owner, Copy copy) {
  misread_fields(tensor);
  if (has(Fault::lanes_ignored)) tensor.dtype.lanes = 1;
  if (has(Fault::device_ignored)) tensor.device = {kDLCPU, 0};
  if (const char* problem = tensor_problem(tensor)) {
    return refuse(has(Fault::refusal_leaks) ? Owner{} : owner, problem);
  }
  stall_if_planted(tensor);
  const bool copied = flags & DLPACK_FLAG_BITMASK_IS_COPIED;
  const bool read_only = flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  if (copy == Copy::never && copied) return refuse(owner, "the producer made a copy");
  if (copy == Copy::always && (!copied || read_only)) return new_copy(tensor, owner);
  return new_view(tensor, read_only && !has(Fault::read_only_lost_on_import), owner);
}

// The tensor, now ours, or null if the capsule is not of this kind.
void* take(PyObject* capsule, const char* name, const char* used_name) {
  if (has(Fault::used_capsule_accepted) && PyCapsule_IsValid(capsule, used_name)) name = used_name;
  if (!PyCapsule_IsValid(capsule, name)) return nullptr;
  void* managed = PyCapsule_GetPointer(capsule, name);
  if (has(Fault::capsule_name_freed)) {
    char* temporary = strdup(used_name);
    PyCapsule_SetName(capsule, temporary);
    std::free(temporary);
  } else if (!has(Fault::capsule_not_renamed)) {
    PyCapsule_SetName(capsule, used_name);
  }
  return managed;
}

PyObject* import_capsule(PyObject* capsule, Copy copy) {
  const char* name = "dltensor_versioned";
  PyObject* array = nullptr;
  if (void* versioned = take(capsule, name, "used_dltensor_versioned")) {
    auto* managed = static_cast<DLManagedTensorVersioned*>(versioned);
    array = import_versioned(managed, owner_of(managed), copy);
  } else if (void* legacy = take(capsule, name = "dltensor", "used_dltensor")) {
    const Owner owner{legacy, call_deleter<DLManagedTensor>};
    array = import_tensor(static_cast<DLManagedTensor*>(legacy)->dl_tensor, 0, owner, copy);
  } else {
    return fail(PyExc_BufferError, "__dlpack__ did not return an unused DLPack capsule");
  }
  if (!array && has(Fault::refusal_deletes_twice)) PyCapsule_SetName(capsule, name);
  return array;
}

PyObject* call_with_keywords(PyObject* method, bool to_cpu, PyObject* copy) {
  PyObject* device = to_cpu ? Py_BuildValue("(ii)", kDLCPU, 0) : Py_NewRef(Py_None);
  if (!device) return nullptr;
  PyObject* keywords = Py_BuildValue("{s(ii)sOsO}", "max_version", DLPACK_MAJOR_VERSION,
                                     DLPACK_MINOR_VERSION, "dl_device", device, "copy", copy);
  Py_DECREF(device);
  if (!keywords) return nullptr;
  PyObject* capsule = PyObject_VectorcallDict(method, nullptr, 0, keywords);
  Py_DECREF(keywords);
  return capsule;
}

PyObject* request_capsule(PyObject* source, bool to_cpu, PyObject* copy) {
  PyObject* method = PyObject_GetAttrString(source, "__dlpack__");
  if (!method) return nullptr;
  PyObject* capsule = call_with_keywords(method, to_cpu, copy);
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    capsule = PyObject_CallNoArgs(method);
  }
  Py_DECREF(method);
  if (!capsule && has(Fault::producer_error_replaced)) fail(PyExc_RuntimeError, "import failed");
  return capsule;
}

}  // namespace

Owner owner_of(DLManagedTensorVersioned* managed) {
  return {managed, call_deleter<DLManagedTensorVersioned>};
}

PyObject* import_versioned(DLManagedTensorVersioned* managed, Owner owner, Copy copy) {
  if (managed->version.major != DLPACK_MAJOR_VERSION && !has(Fault::major_version_unchecked)) {
    return refuse(has(Fault::major_version_leaks) ? Owner{} : owner, "unsupported major version");
  }
  return import_tensor(managed->dl_tensor, managed->flags, owner, copy);
}

PyObject* from_dlpack(PyObject* /*module*/, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"", "device", "copy", nullptr};
  PyObject* source = nullptr;
  PyObject* device = Py_None;
  PyObject* copy_argument = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|$OO", const_cast<char**>(names), &source,
                                   &device, &copy_argument)) {
    return nullptr;
  }
  if (has(Fault::import_ignores_copy)) copy_argument = Py_None;
  const bool named_cpu =
      PyUnicode_Check(device) && PyUnicode_CompareWithASCIIString(device, "cpu") == 0;
  Copy copy{};
  if (!parse_copy(copy_argument, copy) || !(named_cpu || require_cpu(device))) return nullptr;

  PyObject* capsule = request_capsule(source, device != Py_None, copy_argument);
  if (!capsule) return nullptr;
  PyObject* array = import_capsule(capsule, copy);
  const KeepException keep;
  Py_DECREF(capsule);
  return array;
}

}  // namespace planted
