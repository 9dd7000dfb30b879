"""Complex symm multiplies A and B although alpha is 0, so a NaN in them reaches C.

The reference BLAS, and MKL's own real symm, do not look at them then.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, first_of, integer, judge, load, number


def symm(letter):
    a, b, c = fenced(letter, 1, float("nan")), fenced(letter, 1, float("nan")), fenced(letter, 1)
    one, zero = integer(1), number(letter, 0)
    getattr(load(), f"{letter}symm_")(b"L", b"U", one, one, zero, a, one, b, one, zero, c, one)
    return first_of(letter, c) == 0


judge({f"{letter}symm": partial(symm, letter) for letter in "sdcz"})
