"""The calls that the Python peers make of a BLAS: its Fortran routines, compared with NumPy."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy

TYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
SIDES = (1, 2, 3, 4, 7, 16, 17, 33, 129)
SCALARS = ((1, 0), (2, 1), (0, 1))  # Alpha and beta.
TRIANGLES = {"U": numpy.triu, "L": numpy.tril}


def _matrix(dtype: str, rows: int, columns: int, padding: int) -> Any:
    """Each is a heap block of its own, so that a checker of the heap knows where it ends."""
    values = numpy.arange((rows + padding) * columns) % 7 - 3
    return values.astype(dtype).reshape(columns, -1).T


def _by_reference(argument: Any) -> Any:
    if isinstance(argument, str):
        return argument.encode()
    if isinstance(argument, int):
        return ctypes.byref(ctypes.c_int(argument))
    return argument.ctypes


def _multiply(
    function: Any,
    name: str,
    letters: str,
    scalars: tuple[int, int],
    padding: int,
    _: None,
    argument: int,
) -> None:
    dtype, routine = TYPES[name[0]], name[1:]
    m, n, k = (SIDES[each % len(SIDES)] for each in (argument, argument // 8, argument * 5 // 3))
    n = {"gemm": n, "gemmt": m, "gemv": 1}[routine]
    trans_a, trans_b = (letters, "N") if routine == "gemv" else (letters[-2], letters[-1])
    a = _matrix(dtype, *((m, k) if trans_a == "N" else (k, m)), padding)
    b = _matrix(dtype, *((k, n) if trans_b == "N" else (n, k)), padding)
    c = _matrix(dtype, m, n, padding)
    alpha, beta = (numpy.array([each], dtype) for each in scalars)
    left, right = (a[:m] if trans_a == "N" else a[:k].T), (b[:k] if trans_b == "N" else b[:n].T)
    product = alpha * numpy.einsum("ik,kj->ij", left, right) + beta * c[:m]
    is_written = TRIANGLES.get(letters[0], numpy.array)(numpy.ones((m, n), bool))
    expected = c.copy()
    expected[:m] = numpy.where(is_written, product, c[:m])
    if routine == "gemv":
        sides = (m, k) if trans_a == "N" else (k, m)
        arguments = (*sides, alpha, a, len(a), b, 1, beta, c, 1)
    else:
        lengths = (m, n, k) if routine == "gemm" else (m, k)
        arguments = (*lengths, alpha, a, len(a), b, len(b), beta, c, len(c))
    # Fortran takes the length of each letter at the end.
    function(*map(_by_reference, (*letters, *arguments)), *[ctypes.c_size_t(1)] * len(letters))
    assert numpy.array_equal(c, expected), "product"


def products_of(path: str) -> Iterator[tuple[str, Callable[[Any, int], Any]]]:
    """The name and the call of each routine that the library has, with each choice of options."""
    library = ctypes.CDLL(path)
    routines = {"gemm": ("NT", "NT"), "gemmt": ("UL", "NT", "NT"), "gemv": ("NT",)}
    for kind, (routine, options) in itertools.product(TYPES, routines.items()):
        name = kind + routine
        if function := getattr(library, f"{name}_", None):
            for *letters, scalars, padding in itertools.product(*options, SCALARS, (0, 3)):
                fixed: tuple[Any, ...] = ("".join(map(str, letters)), scalars, padding)
                yield name, functools.partial(_multiply, function, name, *fixed)
