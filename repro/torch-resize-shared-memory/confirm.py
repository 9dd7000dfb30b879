"""resize_ crashes on a tensor in shared memory.

Such tensors are documented as not resizable, but the storage stays marked resizable while it has
no allocator, so growing it calls through a null pointer.

Upstream: no report of the crash found. The missing check is reported for resize_(0) in
https://github.com/pytorch/pytorch/issues/184748
"""

import contextlib

import torch

tensor = torch.ones(1)
tensor.share_memory_()
print("growing a tensor in shared memory; the bug is a crash here", flush=True)
with contextlib.suppress(RuntimeError):  # Refusing is correct.
    tensor.resize_(64)
