"""Complex dot products load past the end of x or y.

In recent versions only the SSE kernel of cdot does, which is used on old processors.
"""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load


def dot(letter, family, spare_in_x, spare_in_y):
    """The spare room counts real numbers, so an odd one also misaligns the vector."""
    real = {"c": "s", "z": "d"}[letter]
    for n in range(1, 9):
        x, y = fenced(real, 2 * n + spare_in_x), fenced(real, 2 * n + spare_in_y)
        getattr(load(family), f"{letter}dotu_")(integer(n), x, integer(1), y, integer(1))
    return True


judge(
    {
        "cdot, x": partial(dot, "c", "", 0, 16),
        "cdot, y": partial(dot, "c", "", 16, 0),
        "zdot, x": partial(dot, "z", "", 0, 16),
        "zdot, y": partial(dot, "z", "", 16, 0),
        "SSE cdot, x": partial(dot, "c", "Nehalem", 1, 11),
        "SSE cdot, y": partial(dot, "c", "Nehalem", 11, 1),
    }
)
