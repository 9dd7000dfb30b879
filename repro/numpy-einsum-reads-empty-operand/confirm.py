"""einsum reads one element of an empty operand whose summed axis has a stride of 0.

A sum over no terms must be 0. Here the operand is an empty view of memory that holds NaN.
"""

import sys

import numpy as np

empty = np.broadcast_to(np.array(np.nan), (1, 0))
other = np.ones((2, 4))[:, :0].T
result = np.einsum("ik,kj->ij", empty, other)
if result.tolist() != [[0, 0]]:
    print(f"a product with an inner length of 0 gave {result.tolist()}")
    sys.exit(10)
