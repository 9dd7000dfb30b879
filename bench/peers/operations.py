"""The library calls that the Python peers make: what the libraries' manuals offer for sharing."""

import gc
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy

from blas_operations import products_of

DTYPES = ("float32", "float64", "int8", "int32", "int64", "uint8", "bool", "complex64")
SHAPES = ((4,), (2, 3), (), (0,), (1,), (3, 0), (2, 3, 4), (40,), (1,) * 9 + (2,))
COPIES = (None, False, True)
ARGUMENTS = len(DTYPES) * len(SHAPES)


class Effect(Enum):
    NEW = auto()  # Memory of its own.
    VIEW = auto()  # The same memory, seen otherwise.
    READ_ONLY = auto()
    SHARE = auto()  # The same values, on the same memory or on a copy.
    WRITE = auto()
    OWNER = auto()  # The operand may change, and nothing else.
    PRODUCT = auto()  # It makes its own operands, and checks its own result.
    NONE = auto()


@dataclass(frozen=True)
class Operation:
    name: str
    takes: str  # A library's name, "array" for any of them, or "" for no operand.
    gives: str
    effect: Effect
    call: Callable[[Any, int], Any]  # Takes the operand, and a number below ARGUMENTS.
    copy: bool | None = None


def _create(_: None, argument: int) -> Any:
    shape = SHAPES[argument // len(DTYPES)]
    dtype = DTYPES[argument % len(DTYPES)]
    scale = 1 + 2j if dtype == "complex64" else 1
    values = (numpy.arange(math.prod(shape)) % 100 + 1) * scale
    return values.reshape(shape).astype(dtype)


def _read_only(array: Any, _: int) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def _strided(shape: tuple[int, int], layout: int) -> Any:
    rows, columns = shape[::-1] if layout & 1 else shape
    step = 2 if layout & 2 else 1
    array = numpy.arange(rows * columns * step, dtype=float).reshape(rows, -1)[:, ::step]
    return array.T if layout & 1 else array


def _matmul(_: None, argument: int) -> None:
    a, b = _strided((3, 4), argument), _strided((4, 5), argument >> 2)
    out = numpy.matmul(a, b, out=_strided((3, 5), argument >> 4))
    assert numpy.array_equal(out, (a[:, :, None] * b).sum(axis=1)), "product"


class _Offer:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)


def _export(array: Any, argument: int) -> Any:
    return array.__dlpack__(max_version=(1, 0)) if argument % 2 else array.__dlpack__()


def _imports(name: str, from_dlpack: Callable[..., Any]) -> list[Operation]:
    def take_twice(array: Any, argument: int) -> Any:
        offer = _Offer(_export(array, argument))
        taken = from_dlpack(offer)
        try:
            from_dlpack(offer)
        except Exception:
            return taken
        raise AssertionError("taken-twice")

    def importer(copy: bool | None) -> Callable[[Any, int], Any]:
        keywords = {} if copy is None else {"copy": copy}
        return lambda array, _: from_dlpack(array, **keywords)

    return [
        Operation(f"{name}.from_capsule", "array", name, Effect.SHARE, take_twice),
        *(
            Operation(f"{name}.from_dlpack", "array", name, Effect.SHARE, importer(copy), copy)
            for copy in COPIES
        ),
    ]


def _views(name: str) -> list[Operation]:
    calls: dict[str, Callable[[Any, int], Any]] = {
        "slice": lambda array, n: array[n % 2 :: 1 + n // 2 % 2],
        "transpose": lambda array, _: array.swapaxes(0, -1),
        "imag": lambda array, _: array.imag,
    }
    return [Operation(call, name, name, Effect.VIEW, calls[call]) for call in calls]


def _numpy() -> list[Operation]:
    def broadcast(array: Any, _: int) -> Any:
        # Doubling without end would make reading it back look like a hang.
        return numpy.broadcast_to(array, (2 if array.ndim < 5 else 1, *array.shape))

    return [
        Operation("create", "", "numpy", Effect.NEW, _create),
        Operation("collect", "", "", Effect.NONE, lambda _, __: gc.collect()),
        Operation("matmul", "", "", Effect.PRODUCT, _matmul),
        Operation("export", "array", "", Effect.NONE, _export),
        *_views("numpy"),
        Operation("flip", "numpy", "numpy", Effect.VIEW, lambda array, _: array[::-1]),
        Operation("broadcast", "numpy", "numpy", Effect.READ_ONLY, broadcast),
        Operation("read_only", "numpy", "numpy", Effect.READ_ONLY, _read_only),
        Operation("fill", "numpy", "", Effect.WRITE, lambda array, n: array.fill(n)),
        *_imports("numpy", numpy.from_dlpack),
    ]


def _torch(torch: Any) -> list[Operation]:
    def frombuffer(buffer: bytearray, n: int) -> Any:
        dtype = getattr(torch, DTYPES[n % len(DTYPES)])
        return torch.frombuffer(buffer, dtype=dtype, count=4, offset=n // len(DTYPES))

    rows: list[tuple[str, str, str, Effect, Callable[[Any, int], Any]]] = [
        ("tensor", "", "torch", Effect.NEW, lambda _, n: torch.tensor(_create(None, n))),
        ("conj", "torch", "torch", Effect.VIEW, lambda tensor, _: tensor.conj()),
        ("expand", "torch", "torch", Effect.VIEW, lambda t, _: t.expand(2, *t.shape)),
        ("from_numpy", "numpy", "torch", Effect.SHARE, lambda a, _: torch.from_numpy(a)),
        ("numpy", "torch", "numpy", Effect.SHARE, lambda tensor, _: tensor.numpy()),
        ("add", "torch", "torch", Effect.NEW, lambda tensor, _: tensor + tensor),
        ("fill_", "torch", "", Effect.WRITE, lambda tensor, n: tensor.fill_(n)),
        ("resize_", "torch", "", Effect.OWNER, lambda tensor, n: tensor.resize_(n)),
        ("share_memory_", "torch", "", Effect.OWNER, lambda tensor, _: tensor.share_memory_()),
        ("bytearray", "", "bytes", Effect.NEW, lambda _, __: bytearray(b"\1" * 64)),
        ("frombuffer", "bytes", "torch", Effect.VIEW, frombuffer),
        ("extend", "bytes", "", Effect.OWNER, lambda buffer, _: buffer.extend(b"\1" * 999)),
    ]
    imports = _imports("torch", torch.utils.dlpack.from_dlpack)
    return [*_views("torch"), *imports, *(Operation(*row) for row in rows)]


def operations_for(library: str) -> list[Operation]:
    """NumPy's, and those of the tested library. A path names a BLAS, which has only its own."""
    if "/" in library:
        return [
            Operation(name, "", "", Effect.PRODUCT, call) for name, call in products_of(library)
        ]
    module = importlib.import_module({"jax": "jax.numpy"}.get(library, library))
    if library == "numpy":
        return _numpy()
    if library == "torch":
        return _numpy() + _torch(module)
    if library == "pyarrow":
        wrap = Operation("array", "numpy", library, Effect.SHARE, lambda a, _: module.array(a))
        return [*_numpy(), wrap]
    if library == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", True)
    return _numpy() + _imports(library, module.from_dlpack)
