"""The deleter of a PyArrow export crashes when it is called after the interpreter has ended.

An array made from NumPy memory takes the GIL to release it, without checking that Python is still
there. A C++ consumer that keeps the tensor in a static variable calls the deleter that late.

Upstream: https://github.com/apache/arrow/issues/49942
"""

import ctypes
import sys

import numpy as np
import pyarrow as pa

if not hasattr(pa.Array, "__dlpack__"):
    print("this PyArrow cannot export through DLPack")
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

capsule = pa.array(np.ones(4, dtype=np.int32)).__dlpack__()
managed = get_pointer(capsule, b"dltensor")
set_name(capsule, USED)
del capsule
deleter = ctypes.c_void_p.from_address(managed + DELETER_AT)
assert at_exit(deleter, managed, None) == 0
