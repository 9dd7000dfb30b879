"""Peer: a property test with hypothesis.extra.numpy. Takes a seed and seconds; exits 1 on failure.

The property needs no reference: a view gives the result that a plain copy of it gives.
"""

import os
import sys
import time
from typing import Any

import hypothesis
import numpy
from hypothesis import strategies
from hypothesis.extra import numpy as arrays

from array_calls import OF_MATRICES, OF_VECTORS

DEADLINE = time.monotonic() + float(sys.argv[2])


def check(data: Any) -> None:
    if time.monotonic() > DEADLINE:
        os._exit(0)
    rank = data.draw(strategies.integers(1, 2))
    shapes = arrays.array_shapes(min_dims=rank, max_dims=rank, min_side=0, max_side=200 // rank**4)
    dtypes = arrays.floating_dtypes(sizes=32)
    whole = data.draw(arrays.arrays(dtypes, shapes, elements=strategies.integers(-9, 9)))
    index = data.draw(arrays.basic_indices(whole.shape, min_dims=rank, allow_newaxis=False))
    is_transposed = data.draw(strategies.booleans())
    for function in (OF_VECTORS if rank == 1 else OF_MATRICES).values():
        view = whole.copy()[index].T if is_transposed else whole.copy()[index]
        plain = numpy.array(view, "float32", order="C")
        try:
            results = function(view), function(plain)
        except (TypeError, ValueError, IndexError, BufferError):
            continue
        numpy.testing.assert_array_equal(*results)


if __name__ == "__main__":
    settings = hypothesis.settings(
        max_examples=10**9,
        deadline=None,
        database=None,
        phases=(hypothesis.Phase.generate,),
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.seed(int(sys.argv[1]))(settings(hypothesis.given(strategies.data())(check)))()
