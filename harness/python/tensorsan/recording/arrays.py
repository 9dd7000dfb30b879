"""Recognises arrays, and copies their values. It imports none of the libraries that make them."""

import array
import base64
import ctypes
import math
import sys
import weakref
from dataclasses import dataclass
from typing import Any

_ARRAY_CODES = {"f": "float", "d": "float"} | {
    code: "int" if code.islower() else "uint" for code in "bhilqBHILQ"
}
_LIST_CODES = {"bool": "B", "int64": "q", "float64": "d"}


@dataclass
class Array:
    """An argument. Its values are copied later, and only if the call is worth storing."""

    name: str
    library: str
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    order: str = "C"
    requires_grad: bool = False
    structural: bool = False
    written: bool = False
    before: bytes = b""
    after: bytes = b""
    # Held only until the call has returned, so that recording keeps no array alive.
    value: Any = None
    reference: "weakref.ref[Any] | None" = None

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def copy_before(self) -> None:
        self.before = self.after = _values(self)
        if self.library in ("numpy", "torch", "array"):
            self.reference = weakref.ref(self.value)

    def copy_after(self) -> None:
        try:
            self.after = _values(self)
        except Exception:  # The call left something that is no longer an array of this kind.
            self.after = b""
        self.written = self.after != self.before
        self.value = None

    def continues(self, earlier: "Array") -> bool:
        """Whether this is the object that an earlier call was given, as that call left it."""
        if self.reference is None or earlier.reference is None or self.reference() is None:
            return False
        is_same = self.reference() is earlier.reference() and self.shape == earlier.shape
        return is_same and self.before == earlier.after

    def to_json(self, written: bool) -> dict[str, object]:
        return {
            "name": self.name,
            "library": self.library,
            "dtype": self.dtype,
            "itemsize": self.itemsize,
            "shape": self.shape,
            "data": base64.b64encode(self.before).decode(),
            "order": self.order,
            # A replayed tensor is a leaf, and a leaf that needs a gradient cannot be written.
            "requires_grad": self.requires_grad and not written,
            "structural": self.structural,
            "written": written,
        }


def is_ndarray(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), numpy.ndarray)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def as_array(value: Any, name: str) -> Array | None:
    """None for all but plain, dense arrays in the processor's memory."""
    kind = type(value)
    if kind is bytes or kind is bytearray:
        return Array(name, kind.__name__, "uint8", 1, (len(value),), value=value)
    if kind is array.array and value.typecode in _ARRAY_CODES:
        dtype = f"{_ARRAY_CODES[value.typecode]}{8 * value.itemsize}"
        return Array(name, "array", dtype, value.itemsize, (len(value),), value=value)
    if is_ndarray(value):
        numpy = sys.modules["numpy"]
        if kind not in (numpy.ndarray, numpy.memmap) or value.dtype.kind not in "biufcSUMm":
            return None
        if value.dtype.isbuiltin == 2 or not value.itemsize:  # Another package's type, or "S0".
            return None
        native = value.dtype.newbyteorder("=")
        dtype = native.name if native.kind in "biufc" else native.str
        order = "F" if value.flags.fnc else "C"
        return Array(name, "numpy", dtype, value.itemsize, value.shape, order, value=value)
    if is_tensor(value) and _is_plain_tensor(value):
        dtype = str(value.dtype).removeprefix("torch.")
        reverse = range(value.dim() - 1, -1, -1)
        is_column_major = not value.is_contiguous() and value.permute(*reverse).is_contiguous()
        found = Array(name, "torch", dtype, value.element_size(), tuple(value.shape), value=value)
        found.order, found.requires_grad = "F" if is_column_major else "C", value.requires_grad
        return found
    return None


def _is_plain_tensor(value: Any) -> bool:
    torch = sys.modules["torch"]
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
        return False
    if value.device.type != "cpu" or value.is_quantized or value.is_nested:
        return False
    try:
        return bool(value.data_ptr()) or not value.numel()
    except RuntimeError:  # Inside vmap and its like, a tensor has no storage.
        return False


def _flattened(value: Any) -> tuple[tuple[int, ...], list[Any]] | None:
    shape, items = [len(value)], list(value)
    while items and type(items[0]) is list and len(shape) < 8:
        if any(type(item) is not list or len(item) != len(items[0]) for item in items):
            return None
        shape.append(len(items[0]))
        items = [element for item in items for element in item]
    return tuple(shape), items


def as_list_array(value: Any, name: str) -> Array | None:
    """None unless the list is a rectangular nest of numbers."""
    flat = _flattened(value)
    if flat is None or not flat[1]:
        return None
    shape, items = flat
    kinds = set(map(type, items))
    if kinds == {bool}:
        dtype, itemsize = "bool", 1
    elif not kinds <= {int, float, complex}:
        return None
    elif int in kinds and any(type(x) is int and not -(2**63) <= x < 2**63 for x in items):
        return None
    elif complex in kinds:
        dtype, itemsize = "complex128", 16
    else:
        dtype, itemsize = "float64" if float in kinds else "int64", 8
    return Array(name, "list", dtype, itemsize, shape, value=value)


def _cropped_list(value: Any, shape: tuple[int, ...]) -> list[Any]:
    if len(shape) == 1:
        return list(value[: shape[0]])
    return [x for row in value[: shape[0]] for x in _cropped_list(row, shape[1:])]


def _values(source: Array) -> bytes:
    """Row-major and in native byte order, cropped to `source.shape`."""
    value = source.value
    if source.library == "list":
        items = _cropped_list(value, source.shape)
        if source.dtype == "complex128":
            return array.array("d", [part for x in items for part in (x.real, x.imag)]).tobytes()
        return array.array(_LIST_CODES[source.dtype], items).tobytes()
    if source.library not in ("numpy", "torch"):
        return bytes(value[: source.shape[0]])
    if source.library == "torch":
        value = value.detach()
    if tuple(value.shape) != source.shape:
        value = value[tuple(map(slice, source.shape))]
    if source.library == "numpy":
        return bytes(value.astype(value.dtype.newbyteorder("="), copy=False).tobytes())
    value = value.resolve_conj().resolve_neg().contiguous()
    return ctypes.string_at(value.data_ptr(), value.numel() * source.itemsize)


def holds_array(value: Any, depth: int = 2) -> bool:
    """Whether a result is an array, or a container with one among its first items."""
    kind = type(value)
    if isinstance(value, (tuple, list, dict)):
        items = value.values() if isinstance(value, dict) else value
        first = (item for item, _ in zip(items, range(8), strict=False))
        return depth > 0 and any(holds_array(item, depth - 1) for item in first)
    if kind in (memoryview, bytearray, array.array) or is_ndarray(value) or is_tensor(value):
        return True
    if kind is bytes or hasattr(kind, "__index__") or hasattr(kind, "is_integer"):
        return False  # NumPy's scalars have the protocols below.
    protocols = ("__dlpack__", "__array__", "__array_interface__", "__buffer__", "tocsr")
    return any(hasattr(kind, protocol) for protocol in protocols)
