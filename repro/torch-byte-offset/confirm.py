"""An import ignores byte_offset, so the tensor starts at the wrong element.

DLPack puts the first element at data + byte_offset. PyTorch used data alone.

Upstream: https://github.com/pytorch/pytorch/issues/168177, fixed by pull request 168193.
"""

import ctypes
import sys

import numpy as np
from torch.utils.dlpack import from_dlpack

if not hasattr(np.ndarray, "__dlpack__"):
    print("this NumPy cannot export through DLPack")
    sys.exit(77)

BYTE_OFFSET_AT = 40  # offsetof(DLTensor, byte_offset) on a 64-bit platform.
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p

memory = np.arange(100, 108, dtype=np.int64)
capsule = memory[:4].__dlpack__()
# Slide the export from the first half of the array to the second.
offset = ctypes.c_uint64.from_address(get_pointer(capsule, b"dltensor") + BYTE_OFFSET_AT)
offset.value += 4 * memory.itemsize
try:
    tensor = from_dlpack(capsule)
except (BufferError, RuntimeError, ValueError):
    sys.exit(0)  # A refusal is safe.
if tensor.tolist() != memory[4:].tolist():
    print(f"the export holds {memory[4:].tolist()}, but the tensor reads {tensor.tolist()}")
    sys.exit(10)
