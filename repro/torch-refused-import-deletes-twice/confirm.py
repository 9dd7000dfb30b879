"""An import that is refused for its device calls the deleter, and the capsule then calls it again.

from_blob gives the deleter to a storage before it finds that it cannot make a tensor on that
device. The exception destroys the storage, and the capsule has not been renamed yet.

Upstream: no report found.
"""

import ctypes
import sys

import numpy as np
from torch.utils.dlpack import from_dlpack

DEVICE_AT, DELETER_AT = 8, 56  # Offsets in DLManagedTensor on a 64-bit platform.
OPENCL = 4
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p

calls = []
deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
capsule = np.ones(4, dtype=np.float32).__dlpack__()
managed = get_pointer(capsule, b"dltensor")
ctypes.c_int32.from_address(managed + DEVICE_AT).value = OPENCL
ctypes.c_void_p.from_address(managed + DELETER_AT).value = ctypes.cast(
    deleter, ctypes.c_void_p
).value
try:
    from_dlpack(capsule)
except (BufferError, RuntimeError, ValueError):
    pass
del capsule
if len(calls) != 1:
    print(f"the deleter was called {len(calls)} times")
    sys.exit(10)
