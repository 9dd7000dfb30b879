"""Complex routines find the start of a backward vector in 32 bits.

They double (n - 1) * increment, which overflows for a vector that the reference BLAS can index.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, first_of, integer, judge, load, number

N, STEP = 4, 400_000_000


def sums_of_ones(letter, routine):
    x, y, a = fenced(letter, N, step=STEP), fenced(letter, N + 9), fenced(letter, N * N + 9)
    if routine == "dot":
        getattr(load(), f"cblas_{letter}dotu_sub")(N, x, -STEP, a, 1, y)
    else:
        shape = (b"N", integer(N)) if routine == "gemv" else (b"L",)
        operands = (a, integer(N), x, integer(-STEP), number(letter, 0), y, integer(1))
        getattr(load(), f"{letter}{routine}_")(*shape, integer(N), number(letter, 1), *operands)
    return first_of(letter, y) == N


ROUTINES = ("dot", "gemv", "hemv", "symv")
judge({t + routine: partial(sums_of_ones, t, routine) for t in "cz" for routine in ROUTINES})
