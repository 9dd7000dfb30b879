"""set_ frees memory that a DLPack consumer still uses.

The export holds the tensor and not its storage, so giving the tensor another storage drops the
last reference to the exported memory.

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
    tensor.set_(torch.ones(4096))
except RuntimeError:
    sys.exit(0)  # Refusing is correct.

damaged = int((view != 1).sum())
if damaged:
    print(f"after set_, {damaged} of the consumer's 4096 elements read as freed memory")
    sys.exit(10)
