"""The routines for band matrices compute the offset of a column in 32 bits."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, first_of, integer, judge, load, number

blas = load()
SIDE, LDA = 4, 2**31 - 1


def is_right(letter: str, routine: str) -> bool:
    """The matrix is the identity, so the last element of the result must be 1."""
    a, x, y = fenced(letter, SIDE, step=LDA), fenced(letter, SIDE), fenced(letter, SIDE, 0)
    side, no_band, lda, step = integer(SIDE), integer(0), integer(LDA), integer(1)
    product = (number(letter, 1), a, lda, x, step, number(letter, 0), y, step)
    function = blas[f"{letter}{routine}_"]
    if routine == "gbmv":
        function(b"N", side, side, no_band, no_band, *product)
    elif routine in ("sbmv", "hbmv"):
        function(b"U", side, no_band, *product)
    else:
        function(b"U", b"N", b"N", side, no_band, a, lda, x, step)
        y = x
    y.value = (y.value or 0) + (SIDE - 1) * len(number(letter, 0))
    return first_of(letter, y) == 1


judge(
    {
        letter + routine: partial(is_right, letter, routine)
        for letter in "sdcz"
        for routine in ("gbmv", "sbmv" if letter in "sd" else "hbmv", "tbmv", "tbsv")
    }
)
