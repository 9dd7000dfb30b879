import sys

import numpy


def snapshot(value):
    """A copy of an array or a number, as a NumPy array."""
    if hasattr(value, "detach"):
        value = value.detach().resolve_conj().resolve_neg()
        value = value.float() if "bfloat16" in str(value.dtype) else value
        return value.numpy().copy()
    return numpy.array(memoryview(value) if isinstance(value, bytes) else value)


def expect_same(seen, expected, epsilon):
    """Allows for rounding: `epsilon` is that of the coarsest floating-point type involved."""
    is_same = seen.shape == expected.shape
    if is_same and seen.dtype.kind in "fc":
        epsilon = max(epsilon, numpy.finfo(seen.dtype).eps)
        largest = min(abs(part[numpy.isfinite(part)]).max(initial=0) for part in (seen, expected))
        is_same = numpy.allclose(seen, expected, 0, epsilon**0.4 * largest, equal_nan=True)
    elif is_same:
        is_same = (seen == expected).all()
    if not is_same:
        print(f"It gave\n{seen}\ninstead of\n{expected}")
        sys.exit(10)
