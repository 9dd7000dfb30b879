"""Row-major complex gemv with the conjugate transpose of a matrix of no rows never returns.

The loop that conjugates y again runs although its bounds were set only for a matrix with rows.
"""

import signal
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, judge, load, number

ROW_MAJOR, CONJUGATE = 101, 113


def gemv(letter):
    one, operand = number(letter, 1), fenced(letter, 8)
    function = getattr(load(), f"cblas_{letter}gemv")
    signal.setitimer(signal.ITIMER_VIRTUAL, 2)
    function(ROW_MAJOR, CONJUGATE, 0, 1, one, operand, 1, operand, 1, one, fenced(letter, 8), 1)
    return True


judge({f"{letter}gemv": partial(gemv, letter) for letter in "cz"})
