"""jax.numpy.from_dlpack(x, copy=True) shares the memory of x when it is aligned to 64 bytes.

The array API says that copy=True must always copy. Here a later write to x changes the JAX array,
which is meant to be immutable.

Upstream: no report found.
"""

import sys

import jax.numpy as jnp
import numpy as np

memory = np.zeros(128, dtype=np.uint8)
start = -memory.ctypes.data % 64
source = memory[start : start + 16]
imported = jnp.from_dlpack(source, copy=True).block_until_ready()
source[:] = 7
if np.asarray(imported).any():
    print("a write to the source changed the array that was imported with copy=True")
    sys.exit(10)
