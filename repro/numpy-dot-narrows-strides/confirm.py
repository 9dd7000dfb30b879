"""tensordot, through dot, hands the stride of a column to a 32-bit BLAS unchecked.

The column is a small view of a sparse mapping, as one of a very large matrix would be.
"""

import mmap
import sys

import numpy as np

NO_RESERVE = 0x4000

memory = mmap.mmap(-1, 1 << 34, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | NO_RESERVE)
column = np.ndarray((2, 1), np.float32, memory, strides=(4 << 31, 4))
column[:, 0] = [1, 2]
result = np.tensordot(column, np.ones((1, 1), np.float32), 1)
if result.tolist() != [[1], [2]]:
    print(f"the column [1, 2] times 1 gave {result.tolist()}")
    sys.exit(10)
