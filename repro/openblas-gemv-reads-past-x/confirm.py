"""Complex gemv loads one element more of x than it was given.

So do hemv and symv, which call its kernel.

Upstream: https://github.com/OpenMathLib/OpenBLAS/issues/4013
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load, number


def multiply(routine):
    letter, step = routine[0], integer(1)
    function, one = getattr(load(), f"{routine}_"), number(letter, 1)
    for n in range(1, 17):
        a, x, y = (fenced(letter, count) for count in (n * n + 64, n, n + 64))
        # "R" conjugates A without transposing it, as row-major calls need.
        general = [(b"N", integer(n)), (b"R", integer(n))]
        for shape in general if "ge" in routine else [(b"U",), (b"L",)]:
            function(*shape, integer(n), one, a, integer(n), x, step, one, y, step)
    return True


judge({t + name: partial(multiply, t + name) for t in "cz" for name in ("gemv", "hemv", "symv")})
