"""Complex routines find the start of a backward vector in 32 bits.

They double (n - 1) * increment, which overflows for a vector that the reference BLAS can index.
"""

import ctypes
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load, number

N, STEP = 4, 400_000_000
# Capitals are options, and `s` is a scalar. `x` stands for the backward vector and its increment.
ROUTINES = {
    "axpy": "n s x y",
    "axpby": "n s x s y",
    "copy": "n x y",
    "swap": "n x y",
    "gemv": "N n n s a n x s y",
    "gbmv": "N n n 1 1 s a n x s y",
    "hemv": "L n s a n x s y",
    "symv": "L n s a n x s y",
    "hbmv": "L n 1 s a n x s y",
    "hpmv": "L n s a x s y",
    "trmv": "L N N n a n x",
    "trsv": "L N N n a n x",
    "tbmv": "L N N n 1 a n x",
    "tbsv": "L N N n 1 a n x",
    "tpmv": "L N N n a x",
    "tpsv": "L N N n a x",
    "geru": "n n s x y a n",
    "gerc": "n n s x y a n",
    "her": "L n s x a n",
    "hpr": "L n s x a",
    "her2": "L n s x y a n",
    "hpr2": "L n s x y a",
}


def outcome(letter, routine, step):
    x, y, a = fenced(letter, N, 2, step), fenced(letter, N + 9), fenced(letter, N * N + 9)
    one = integer(1)
    words = {"n": [integer(N)], "1": [one], "s": [number(letter, 1)], "a": [a]}
    words |= {"x": [x, integer(-step)], "y": [y, one]}
    if routine == "dot":
        getattr(load(), f"cblas_{letter}dotu_sub")(N, x, -step, a, 1, y)
    elif routine == "copy by CBLAS":
        getattr(load(), f"cblas_{letter}copy")(N, x, -step, y, 1)
    elif routine == "rot by CBLAS":
        name = "cblas_csrot" if letter == "c" else "cblas_zdrot"
        real = ctypes.c_float if letter == "c" else ctypes.c_double
        getattr(load(), name)(N, x, -step, y, 1, real(1), real(1))
    else:
        listed = (words.get(word, [word.encode()]) for word in ROUTINES[routine].split())
        getattr(load(), f"{letter}{routine}_")(*(part for parts in listed for part in parts))
    return [ctypes.string_at(operand, len(number(letter, 0))) for operand in (x, y, a)]


def is_as_with_a_short_step(letter, routine):
    return outcome(letter, routine, STEP) == outcome(letter, routine, 2)


NAMES = ("dot", "copy by CBLAS", "rot by CBLAS", *ROUTINES)
judge({t + name: partial(is_as_with_a_short_step, t, name) for t in "cz" for name in NAMES})
