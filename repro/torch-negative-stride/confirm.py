"""Importing an export with a negative stride aborts the process.

PyTorch has no negative strides, but the import did not check for them. It should raise.

Upstream: https://github.com/pytorch/pytorch/issues/188023
"""

import sys

import numpy as np
from torch.utils.dlpack import from_dlpack

if not hasattr(np.ndarray, "__dlpack__"):
    print("this NumPy cannot export through DLPack")
    sys.exit(77)

backwards = np.flip(np.array([10, 20, 30, 40], dtype=np.int32))
capsule = backwards.__dlpack__()
try:
    tensor = from_dlpack(capsule)
except (BufferError, RuntimeError, ValueError):
    sys.exit(0)  # A refusal is safe.
if tensor.tolist() != [40, 30, 20, 10]:
    print(f"the export holds [40, 30, 20, 10], but the tensor reads {tensor.tolist()}")
    sys.exit(10)
