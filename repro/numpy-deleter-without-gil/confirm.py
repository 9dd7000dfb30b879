"""The deleter of a NumPy export uses Python's allocator without taking the GIL.

A consumer may call the deleter from any thread, holding the GIL or not. Python's debug allocator
turns the resulting race into a certain abort.

Upstream: https://github.com/numpy/numpy/issues/22507
"""

import ctypes
import os
import sys

import numpy as np

if not hasattr(np.ndarray, "__dlpack__"):
    print("this NumPy cannot export through DLPack")
    sys.exit(77)
if os.environ.get("PYTHONMALLOC") != "debug":  # Read only at startup.
    os.environ["PYTHONMALLOC"] = "debug"
    os.execv(sys.executable, [sys.executable, __file__])

DELETER_AT = 56  # offsetof(DLManagedTensor, deleter) on a 64-bit platform.
USED = b"used_dltensor"
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p
set_name = ctypes.pythonapi.PyCapsule_SetName
set_name.argtypes = [ctypes.py_object, ctypes.c_char_p]

capsule = np.zeros(3).__dlpack__()
managed = get_pointer(capsule, b"dltensor")
set_name(capsule, USED)
del capsule
# Unlike PYFUNCTYPE, CFUNCTYPE releases the GIL for the call.
deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p).from_address(managed + DELETER_AT)
deleter(managed)
