"""An import that is refused late calls the deleter, and the capsule then calls it again.

from_blob gives the deleter to a storage before it finds that it cannot make a tensor on that
device, or that the strides of an empty tensor overflow. The exception destroys the storage, and
the capsule has not been renamed yet.

Upstream: no report found.
"""

import ctypes
import sys

import numpy as np
from torch.utils.dlpack import from_dlpack

DEVICE_AT, DELETER_AT = 8, 56  # Offsets in DLManagedTensor on a 64-bit platform.
CPU, OPENCL = 1, 4
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p


def deleter_calls(array, device):
    calls = []
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
    capsule = array.__dlpack__()
    managed = get_pointer(capsule, b"dltensor")
    ctypes.c_int32.from_address(managed + DEVICE_AT).value = device
    ctypes.c_void_p.from_address(managed + DELETER_AT).value = ctypes.cast(
        deleter, ctypes.c_void_p
    ).value
    try:
        from_dlpack(capsule)
    except (BufferError, RuntimeError, ValueError):
        pass
    del capsule
    return len(calls)


plain = np.ones(4, dtype=np.float32)
empty = np.lib.stride_tricks.as_strided(plain, (0, 5), (-4, 2**63 - 4))
counts = {"another device": deleter_calls(plain, OPENCL), "huge strides": deleter_calls(empty, CPU)}
if set(counts.values()) != {1}:
    print(f"calls of the deleter: {counts}")
    sys.exit(10)
