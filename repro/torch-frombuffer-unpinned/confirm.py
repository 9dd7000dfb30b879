"""frombuffer releases the buffer at once, so its owner can be resized or closed.

The tensor keeps a reference to the owner but not the Py_buffer, which is what forbids the owner
to move its memory.

Upstream: no report found. NumPy had the same bug: https://github.com/numpy/numpy/issues/9537
"""

import ctypes
import sys

import torch

M_PERTURB = -6
ctypes.CDLL(None).mallopt(M_PERTURB, 0x5A)  # glibc now overwrites what is freed.

owner = bytearray([1]) * 16384
tensor = torch.frombuffer(owner, dtype=torch.uint8)
assert bool((tensor == 1).all())
try:
    owner.extend(bytes([1]) * (64 << 20))  # Too large to grow in place.
except BufferError:
    sys.exit(0)  # Refusing is correct, and is what happens under a memoryview.

damaged = int((tensor != 1).sum())
if damaged:
    print(f"after the bytearray grew, {damaged} of the tensor's 16384 bytes read as freed memory")
    sys.exit(10)
