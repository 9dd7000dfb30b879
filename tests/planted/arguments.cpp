// Keyword arguments of the planted module.
#include "array.hpp"

namespace planted {

bool parse_copy(PyObject* argument, Copy& copy) {
  copy = Copy::if_needed;
  if (argument == Py_None) return true;
  const int truth = PyObject_IsTrue(argument);
  copy = truth ? Copy::always : Copy::never;
  return truth >= 0;
}

bool parse_pair(PyObject* argument, long& first, long& second) {
  if (PyTuple_Check(argument)) return PyArg_ParseTuple(argument, "ll", &first, &second) != 0;
  fail(PyExc_TypeError, "expected a tuple of two integers");
  return false;
}

bool require_cpu(PyObject* device) {
  if (device == Py_None) return true;
  long type = 0;
  long id = 0;
  if (!parse_pair(device, type, id)) return false;
  if (type == kDLCPU && id == 0) return true;
  fail(PyExc_BufferError, "only the CPU is supported");
  return false;
}

}  // namespace planted
