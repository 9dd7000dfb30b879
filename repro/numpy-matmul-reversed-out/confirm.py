"""matmul of a matrix and a vector writes outside an `out` that has a negative stride.

It hands gemv the first element's address, where BLAS wants the lowest one.
"""

import sys

import numpy as np

whole = np.zeros(8)
out = whole[3:0:-1]
np.matmul(np.eye(3), np.array([1.0, 2.0, 3.0]), out=out)
if whole.tolist() != [0, 3, 2, 1, 0, 0, 0, 0]:
    print(f"out is elements 3, 2 and 1 of an array of zeros, which now holds {whole.tolist()}")
    sys.exit(10)
