"""The AVX-512 kernels for small matrices find a column of C in 32 bits.

C is one row of a sparse mapping. The Haswell kernels do not show it.
"""

import ctypes
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, first_of, integer, judge, load, number

N, LDC = 3, 1 << 30


def gemm(letter):
    a, b, c = fenced(letter, 1), fenced(letter, N), fenced(letter, N, 0, step=LDC)
    one, n = integer(1), integer(N)
    operands = (a, one, b, n, number(letter, 0), c, integer(LDC))
    getattr(load(), f"{letter}gemm_")(b"N", b"T", one, n, one, number(letter, 1), *operands)
    last = ctypes.c_void_p(c.value + (N - 1) * LDC * len(number(letter, 0)))
    return first_of(letter, last) == 1


judge({f"{letter}gemm": partial(gemm, letter) for letter in "sd"})
