"""tvm_ffi.Tensor.__dlpack__(copy=True) shares the memory when no max_version is given.

The legacy capsule is returned before the copy argument is looked at. It should copy or raise.

Upstream: no report found.
"""

import ctypes
import sys

import numpy as np
import tvm_ffi

get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p

source = np.arange(4, dtype=np.int32)
tensor = tvm_ffi.from_dlpack(source)
try:
    capsule = tensor.__dlpack__(copy=True)
except BufferError:
    sys.exit(0)  # A refusal is correct.
data = ctypes.c_void_p.from_address(get_pointer(capsule, b"dltensor"))  # The first field.
if data.value == source.ctypes.data:
    print("the export made with copy=True points at the source's memory")
    sys.exit(10)
