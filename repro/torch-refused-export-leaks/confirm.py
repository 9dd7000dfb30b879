"""An export that is refused for its dtype keeps the tensor alive for ever.

https://github.com/pytorch/pytorch/issues/171820
"""

import gc
import sys
import weakref

import numpy
import torch

for name in ("bits8", "bool"):
    if not hasattr(torch, name):
        continue
    owner = numpy.zeros(4, numpy.uint8)
    watched = weakref.ref(owner)
    tensor = torch.from_numpy(owner).view(getattr(torch, name))
    try:
        tensor.__dlpack__()
    except (BufferError, RuntimeError):
        pass
    del owner, tensor
    gc.collect()
    if watched() is not None:
        print(f"the memory of a refused {name} tensor was never released")
        sys.exit(10)
