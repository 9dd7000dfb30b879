"""resize_ frees memory that a DLPack consumer still uses.

Tensor.numpy() marks the storage as not resizable. A DLPack export does not, so growing the
tensor reallocates its memory and leaves the consumer with the old address.

Upstream: no report found.
"""

import ctypes
import sys

import torch

M_PERTURB = -6
ctypes.CDLL(None).mallopt(M_PERTURB, 0x5A)  # glibc now overwrites what is freed.

tensor = torch.ones(4096)
view = torch.from_dlpack(tensor)
assert view.data_ptr() == tensor.data_ptr() and bool((view == 1).all())
try:
    tensor.resize_(16384)
except RuntimeError:
    sys.exit(0)  # Refusing is correct.

damaged = int((view != 1).sum())
if damaged:
    print(f"after resize_, {damaged} of the consumer's 4096 elements read as freed memory")
    sys.exit(10)
