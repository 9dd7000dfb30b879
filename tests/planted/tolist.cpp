// The planted module's one kernel, which shows how an array understood its layout.
#include "array.hpp"

#include <cstring>

namespace planted {
namespace {

using Reader = PyObject* (*)(const char*);

// Elements need not be aligned.
template <class Element, auto convert>
PyObject* read(const char* address) {
  Element value;
  std::memcpy(&value, address, sizeof value);
  return convert(value);
}

template <class Part>
PyObject* read_complex(const char* address) {
  Part parts[2];
  std::memcpy(parts, address, sizeof parts);
  return PyComplex_FromDoubles(parts[0], parts[1]);
}

Reader reader_for(DLDataType type) {
  static constexpr struct {
    int code;
    int bits;
    Reader reader;
  } readers[] = {
      {kDLInt, 8, read<int8_t, PyLong_FromLongLong>},
      {kDLInt, 16, read<int16_t, PyLong_FromLongLong>},
      {kDLInt, 32, read<int32_t, PyLong_FromLongLong>},
      {kDLInt, 64, read<int64_t, PyLong_FromLongLong>},
      {kDLUInt, 8, read<uint8_t, PyLong_FromUnsignedLongLong>},
      {kDLUInt, 16, read<uint16_t, PyLong_FromUnsignedLongLong>},
      {kDLUInt, 32, read<uint32_t, PyLong_FromUnsignedLongLong>},
      {kDLUInt, 64, read<uint64_t, PyLong_FromUnsignedLongLong>},
      {kDLFloat, 32, read<float, PyFloat_FromDouble>},
      {kDLFloat, 64, read<double, PyFloat_FromDouble>},
      {kDLComplex, 64, read_complex<float>},
      {kDLComplex, 128, read_complex<double>},
      {kDLBool, 8, read<uint8_t, PyBool_FromLong>},
  };
  for (const auto& entry : readers) {
    if (entry.code == type.code && entry.bits == type.bits) return entry.reader;
  }
  return nullptr;
}

PyObject* nest(const DLTensor& view, Reader reader, int axis, int64_t offset) {
  if (has(Fault::position_in_32_bits)) offset = static_cast<int32_t>(offset);
  if (axis == view.ndim) return reader(static_cast<char*>(view.data) + offset * element_size(view));
  if (Py_EnterRecursiveCall(" in tolist")) return nullptr;
  // The strides of an empty tensor were never checked.
  int64_t stride = view.data ? view.strides[axis] : 0;
  if (has(Fault::negative_stride_unsigned)) stride = static_cast<uint32_t>(stride);
  PyObject* list = PyList_New(view.shape[axis]);
  for (int64_t index = 0; list && index < view.shape[axis]; ++index) {
    if (PyObject* item = nest(view, reader, axis + 1, offset + index * stride)) {
      PyList_SET_ITEM(list, index, item);
    } else {
      Py_DECREF(list);
      list = nullptr;
    }
  }
  Py_LeaveRecursiveCall();
  return list;
}

}  // namespace

PyObject* to_list(PyObject* self, PyObject* /*unused*/) {
  const DLTensor& view = as_array(self).view;
  const Reader reader = reader_for(view.dtype);
  if (!reader) return fail(PyExc_TypeError, "tolist cannot read this element type");
  return nest(view, reader, 0, 0);
}

}  // namespace planted
