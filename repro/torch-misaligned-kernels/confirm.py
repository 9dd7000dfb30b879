"""Misaligned memory is accepted, and kernels then crash on it.

frombuffer does not check the address, while complex128 kernels are compiled on the assumption
that it is a multiple of 16. Which kernels crash depends on the build, so several are tried.

Upstream: https://github.com/pytorch/pytorch/issues/190043
"""

import ctypes
import sys

import torch

owner = bytearray(1024)
address = ctypes.addressof(ctypes.c_char.from_buffer(owner))
offset = -address % 16 + 1  # One byte past a multiple of 16.
try:
    tensor = torch.frombuffer(owner, dtype=torch.complex128, count=37, offset=offset)
except (ValueError, RuntimeError):
    sys.exit(0)  # Refusing is correct.

print("running kernels on misaligned complex128; the bug is a crash here", flush=True)
for view in (tensor, tensor[::2]):
    view.clone()
    view.add(view)
    view.mul(view)
    view.sum()
    view.fill_(1)
