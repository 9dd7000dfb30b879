"""vecmat of complex numbers writes its result densely, whatever the stride of `out` is."""

import sys

import numpy as np

if not hasattr(np, "vecmat"):
    sys.exit(77)
status = 0
for dtype in (np.complex64, np.complex128):
    memory = np.zeros(4, dtype)
    np.vecmat(np.array([1, 2], dtype), np.eye(2, dtype=dtype), out=memory[::2])
    if memory.tolist() != [1, 0, 2, 0]:
        print(f"[1, 2] times the identity, into every second element, gave {memory.tolist()}")
        status = 10
sys.exit(status)
