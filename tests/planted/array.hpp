// The array of the module `planted`. Every `has(Fault::...)` marks a bug planted on purpose.
#pragma once

#include <Python.h>
#include <dlpack/dlpack.h>

#include <mutex>

#include "fault.hpp"
#include "layout.hpp"

namespace planted {

// Whatever keeps an array's elements alive.
struct Owner {
  void* pointer = nullptr;
  void (*destroy)(void*) = nullptr;

  void release() const;
};

struct Array {
  PyObject base;
  DLTensor view;  // `data` is the first element. Shape and strides share one block, owned here.
  uint64_t imported_offset;
  bool read_only;
  Owner owner;
};

inline Array& as_array(void* object) { return *static_cast<Array*>(object); }

// Deleters can run Python code, which must neither see nor lose an exception in flight.
class KeepException {
 public:
  KeepException() { PyErr_Fetch(&type_, &value_, &traceback_); }
  ~KeepException() { PyErr_Restore(type_, value_, traceback_); }
  KeepException(const KeepException&) = delete;
  KeepException& operator=(const KeepException&) = delete;

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

inline std::nullptr_t fail(PyObject* type, const char* message) {
  PyErr_SetString(type, message);
  return nullptr;
}

inline PyTypeObject* array_type = nullptr;
// Guards the count of live exports. Lock order: the GIL first, then this.
inline std::mutex exports_mutex;

// array.cpp. Both take `owner` over, even when they fail.
PyObject* new_view(const DLTensor& tensor, bool read_only, Owner owner);
PyObject* new_copy(const DLTensor& tensor, Owner owner);

// arguments.cpp. They return false with an exception set.
enum class Copy { if_needed, never, always };
bool parse_copy(PyObject* argument, Copy& copy);
bool parse_pair(PyObject* argument, long& first, long& second);
bool require_cpu(PyObject* device);

// import.cpp
PyObject* from_dlpack(PyObject* module, PyObject* arguments, PyObject* keywords);
PyObject* import_versioned(DLManagedTensorVersioned* managed, Owner owner, Copy copy);
Owner owner_of(DLManagedTensorVersioned* managed);

// descriptors.cpp. One comes before a tensor is checked, the other after its view is made.
void misread_fields(DLTensor& tensor);
void mishandle_view(DLTensor& view);

// export.cpp
PyObject* to_dlpack(PyObject* self, PyObject* arguments, PyObject* keywords);
DLManagedTensorVersioned* export_versioned(PyObject* self, bool keep_alive);

// tolist.cpp
PyObject* to_list(PyObject* self, PyObject* unused);

// exchange.cpp
PyObject* new_exchange_capsule();

}  // namespace planted
