"""The AVX kernels of complex dot load past the end of x or y when they take single elements."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load


def dot(name, spare_in_x, spare_in_y):
    letter = name[0]
    for n in range(1, 9):
        for step in (1, 2):
            x, y = (
                fenced(letter, (n - 1) * step + 1 + spare) for spare in (spare_in_x, spare_in_y)
            )
            getattr(load(), f"{name}_")(integer(n), x, integer(step), y, integer(step))
    return True


NAMES = ("cdotu", "cdotc", "zdotu", "zdotc")
judge(
    {f"{name}, x": partial(dot, name, 0, 16) for name in NAMES}
    | {f"{name}, y": partial(dot, name, 16, 0) for name in NAMES}
)
