"""The SSE kernel of cdot, which old processors use, loads past the end of a misaligned vector."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from fenced_blas import fenced, integer, judge, load


def dot(name, family, spare_in_x, spare_in_y):
    """The spare room counts real numbers, so an odd one also misaligns the vector."""
    for n in range(1, 9):
        x, y = fenced("s", 2 * n + spare_in_x), fenced("s", 2 * n + spare_in_y)
        getattr(load(family), f"{name}_")(integer(n), x, integer(1), y, integer(1))
    return True


judge(
    {
        f"{family} {name}, {vector}": partial(dot, name, family, *spare)
        for family in ("Prescott", "Core2", "Barcelona", "Nehalem")
        for name in ("cdotu", "cdotc")
        for vector, spare in (("x", (1, 11)), ("y", (11, 1)))
    }
)
