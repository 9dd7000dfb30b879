"""matmul leaves garbage in an `out` that BLAS cannot write directly and whose columns run fastest.

Upstream: https://github.com/numpy/numpy/issues/29164
"""

import sys

import numpy as np

factor = np.arange(4.0).reshape(2, 2)
out = np.zeros((6, 6))[::2, ::3][:2].T
np.matmul(factor, factor, out=out)
if out.tolist() != [[2, 3], [6, 11]]:
    print(f"the square of {factor.tolist()} is given as {out.tolist()}")
    sys.exit(10)
