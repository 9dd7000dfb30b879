"""jax.numpy.from_dlpack(x, copy=False) copies x when it is not aligned to 64 bytes.

The array API says that copy=False must never copy, and must raise if a copy is needed.

Upstream: https://github.com/jax-ml/jax/issues/29810, fixed by pull request 29963.
"""

import sys

import jax.numpy as jnp
import numpy as np

memory = np.zeros(128, dtype=np.uint8)
start = -memory.ctypes.data % 64 + 1
source = memory[start : start + 16]
try:
    imported = jnp.from_dlpack(source, copy=False).block_until_ready()
except (BufferError, ValueError):
    sys.exit(0)  # A refusal is correct.
if imported.unsafe_buffer_pointer() != source.ctypes.data:
    print("the import with copy=False neither raised nor shares the source's memory")
    sys.exit(10)
