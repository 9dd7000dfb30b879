"""share_memory_ frees memory that a NumPy array or a DLPack consumer still uses.

It swaps a shared mapping into the storage and frees the old block, to which the views point.

Upstream: https://github.com/pytorch/pytorch/issues/51849 (the NumPy case)
"""

import ctypes
import sys

import torch

M_PERTURB = -6
ctypes.CDLL(None).mallopt(M_PERTURB, 0x5A)  # glibc now overwrites what is freed.

dangling = []
for route, make_view in (("NumPy", torch.Tensor.numpy), ("DLPack", torch.from_dlpack)):
    tensor = torch.ones(4096)
    view = make_view(tensor)
    assert (view == 1).all()
    try:
        tensor.share_memory_()
    except RuntimeError:
        continue  # Refusing is correct.
    if (view != 1).any():
        dangling.append(route)

if dangling:
    print(f"after share_memory_, these views read freed memory: {', '.join(dangling)}")
    sys.exit(10)
