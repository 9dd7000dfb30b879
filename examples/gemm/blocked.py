"""A matrix product that knows nothing of tensorsan. It has a mistake, put there to be found.

tensorsan fuzz gemm --target examples/gemm/blocked.py:matmul
"""

import numpy as np

BLOCK = 64


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    if a.dtype != np.float32:
        raise TypeError("float32 only")
    out[...] = 0
    # The planted mistake: a last block of one column is left out.
    for start in range(0, max(a.shape[1] - 1, 1), BLOCK):
        out += a[:, start : start + BLOCK] @ b[start : start + BLOCK]
