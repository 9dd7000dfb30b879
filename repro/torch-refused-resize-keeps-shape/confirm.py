"""A refused resize_ leaves the larger shape over the old memory.

The new shape is stored before the storage is asked to grow, and is not undone when that raises.

Upstream: https://github.com/pytorch/pytorch/issues/170298
Proposed fix: https://github.com/pytorch/pytorch/pull/182768
"""

import sys

import torch

tensor = torch.frombuffer(bytearray(8), dtype=torch.uint8)  # Borrowed memory cannot grow.
try:
    tensor.resize_(4096)
except RuntimeError:
    if tensor.shape != (8,):
        print(f"resize_ raised, yet the tensor now has shape {tuple(tensor.shape)} over 8 bytes")
        sys.exit(10)
