"""The deleter of an nb::ndarray export crashes when called after the interpreter has ended.

mt_from_handle_delete takes the GIL without checking that Python is still there. A C++ consumer
that keeps the tensor in a static variable calls the deleter that late. The source of nanobind 3.1.0
has the check.

Needs the module built from examples/nanobind on PYTHONPATH. Its capsules are nanobind's own.

Upstream: https://github.com/wjakob/nanobind/pull/894 proposed the check.
"""

import ctypes
import sys

import numpy as np

try:
    import example_nanobind
except ImportError:
    print("example_nanobind is not on PYTHONPATH")
    sys.exit(77)

DELETER_AT = 56  # offsetof(DLManagedTensor, deleter) on a 64-bit platform.
USED = b"used_dltensor"
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p
set_name = ctypes.pythonapi.PyCapsule_SetName
set_name.argtypes = [ctypes.py_object, ctypes.c_char_p]
at_exit = ctypes.CDLL(None)["__cxa_atexit"]  # How C++ schedules the destructor of a static.
at_exit.argtypes = [ctypes.c_void_p] * 3

# The copy belongs to the module, so that NumPy's deleter plays no part.
capsule = example_nanobind.from_dlpack(np.ones(4), copy=True).__dlpack__()
managed = get_pointer(capsule, b"dltensor")
set_name(capsule, USED)
del capsule
deleter = ctypes.c_void_p.from_address(managed + DELETER_AT)
assert at_exit(deleter, managed, None) == 0
