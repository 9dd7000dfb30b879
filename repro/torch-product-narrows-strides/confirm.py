"""Matrix products of types that BLAS lacks keep offsets in 32 bits, so a huge stride misleads them.

The tensors are small views of a sparse mapping, as columns of a very large matrix would be.
"""

import mmap
import os
import sys

import torch

NO_RESERVE = 0x4000


def wide(dtype, shape, strides):
    memory = mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def is_right(name, dtype, stride):
    a = wide(dtype, (3, 3), (stride, 1)).fill_(1)
    b = torch.ones(3, 3, dtype=dtype)
    if name.endswith("mv"):
        b = b[0]
    if name.startswith("b"):
        a, b = a[None], b[None]
    added = [torch.zeros_like(b)] if "add" in name else []
    return bool((getattr(torch, name)(*added, a, b) == 3).all())


def fails(name, dtype):
    if (child := os.fork()) == 0:
        os._exit(not all(is_right(name, dtype, stride) for stride in (1 << 30, 1 << 31)))
    return os.waitpid(child, 0)[1] != 0


torch.set_num_threads(1)
failed = [
    f"{name}:{dtype}"
    for name in ("mv", "addmv", "mm", "addmm", "matmul", "bmm", "baddbmm")
    for dtype in ("float32", "float16", "bfloat16", "int8", "int32", "int64")
    if fails(name, getattr(torch, dtype))
]
if failed:
    print("wrong results or crashes from", *failed)
    sys.exit(10)
