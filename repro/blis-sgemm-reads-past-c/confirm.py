"""The small sgemm kernels load a whole vector of C at an edge that is narrower.

Upstream: https://github.com/flame/blis/issues/635
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load, number


def sgemm(m, n):
    one, rows = number("s", 1), integer(m)
    a, b, c = (fenced("s", count) for count in (m + 64, n + 64, m * n))
    load().sgemm_(
        b"N", b"N", rows, integer(n), integer(1), one, a, rows, b, integer(1), one, c, rows
    )
    return True


judge({f"sgemm {m}x{n}": partial(sgemm, m, n) for m in (2, 10) for n in range(1, 8)})
