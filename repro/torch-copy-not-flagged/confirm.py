"""__dlpack__(copy=True) leaves the is-copied flag clear.

The tensor is copied and then exported like any other, so DLPACK_FLAG_BITMASK_IS_COPIED, which
tells the consumer that it is the memory's only owner, is never set.

Upstream: no report found.
"""

import ctypes
import sys

import torch

IS_COPIED = 1 << 1


class DLManagedTensorVersioned(ctypes.Structure):  # As far as dl_tensor.data.
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
    ]


get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p

tensor = torch.ones(4)
try:
    capsule = tensor.__dlpack__(max_version=(1, 3), copy=True)
except TypeError:
    print("this version's __dlpack__ takes no max_version or copy")
    sys.exit(77)

export = DLManagedTensorVersioned.from_address(get_pointer(capsule, b"dltensor_versioned"))
assert export.data != tensor.data_ptr(), "no copy was made"
if not export.flags & IS_COPIED:
    print(f"the export is a copy, but its flags are {export.flags:#x}")
    sys.exit(10)
