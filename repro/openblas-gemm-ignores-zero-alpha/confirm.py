"""The AVX-512 kernels for small matrices multiply although alpha is 0, so a NaN in A reaches C.

The reference BLAS does not look at A or B then. The Haswell kernels do not show it.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, first_of, integer, judge, load, number


def gemm(letter):
    a, b, c = fenced(letter, 1, float("nan")), fenced(letter, 1), fenced(letter, 1)
    one, zero = integer(1), number(letter, 0)
    getattr(load(), f"{letter}gemm_")(b"N", b"N", one, one, one, zero, a, one, b, one, zero, c, one)
    return first_of(letter, c) == 0


judge({f"{letter}gemm": partial(gemm, letter) for letter in "sdcz"})
