"""An export's shape and strides are the tensor's own, so in-place changes rewrite or free them.

DLTensor.shape and .strides point into the TensorImpl. It holds up to five dimensions inline,
where they are overwritten, and more on the heap, where they are freed when the rank drops.

Upstream: no report found.
"""

import ctypes
import sys

import torch


class DLTensor(ctypes.Structure):  # The first member of DLManagedTensor.
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    ]


get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p


def layout(capsule):
    export = DLTensor.from_address(get_pointer(capsule, b"dltensor"))
    return export.shape[: export.ndim], export.strides[: export.ndim] if export.strides else None


changes = []
for name, tensor, change in (
    ("unsqueeze_", torch.ones(2, 3), lambda t: t.unsqueeze_(0)),  # Overwrites.
    ("resize_", torch.ones([2] * 6), lambda t: t.resize_(64)),  # Frees.
):
    capsule = tensor.__dlpack__()
    before = layout(capsule)
    change(tensor)
    after = layout(capsule)
    if after != before:
        changes.append(f"{name} turned {before} into {after}")

if changes:
    print(f"a live export's (shape, strides) changed: {'; '.join(changes)}")
    sys.exit(10)
