"""What the transcript says about a tensor of the native runtime, and about its exports."""

import struct
from typing import Any

_PAGE = 4096
_CPU = [1, 0]
_NUMPY_FORMATS = {"signed_int": "i", "unsigned_int": "u", "boolean": "b", "real": "f"}

# The transcript's own objects: a dtype, a view, or the fields of a DLPack struct.
Fields = dict[str, Any]


def has_python_numbers(dtype: Fields) -> bool:
    """Whether NumPy has the type. Any other is held as unsigned integers of the same size."""
    return dtype["encoding"] in _NUMPY_FORMATS or (
        dtype["encoding"] == "complex" and dtype["size"] > 4
    )


def numpy_type(dtype: Fields) -> str:
    name = dtype["name"] if has_python_numbers(dtype) else f"uint{8 * dtype['size']}"
    return "np.bool_" if name == "bool" else f"np.{name}"


def numbers(contents: Fields, as_bits: bool) -> list[Any]:
    """The values, flat. None is one that the model does not know."""
    dtype = contents["dtype"]
    encoding = dtype["encoding"] if dtype else "complex"

    def number(real: float, imaginary: float) -> Any:
        if encoding == "opaque":
            return int(real) | int(imaginary) << 32
        if as_bits and encoding == "brain":
            return struct.unpack("HH", struct.pack("f", real))[1]
        if as_bits and dtype and not has_python_numbers(dtype):
            return struct.unpack("I", struct.pack("ee", real, imaginary))[0]
        if imaginary:
            return complex(real, imaginary)
        return int(real) if real.is_integer() and abs(real) <= 2**53 else real

    return [pair and number(*map(float, pair)) for pair in contents["values"]]


def guard_of(address: int, size: int) -> tuple[int, str]:
    """How many bytes lie between guarded memory and its unreadable page, and on which side."""
    return min((-(address + size) % _PAGE, "after"), (address % _PAGE, "before"))


def unusual_fields(export: Fields, view: Fields | None) -> Fields:
    """The fields of an export that differ from those of a plain export of the view.

    Without a view, the plain export is that of writable bytes whose shape is not known.
    """
    plain: Fields = {"lanes": 1, "byte_offset": 0, "device": _CPU, "flags": 0, "version": [1, 3]}
    if view:
        dtype, size = view["dtype"], view["dtype"]["size"]
        code = dtype["dlpack"][0] if has_python_numbers(dtype) else 1
        plain |= {"code": code, "bits": 8 * size, "flags": int(view["read_only"])}
        plain |= {"ndim": len(view["shape"]), "shape": view["shape"]}
        plain["strides"] = [stride // size for stride in view["strides"]]
    fields = {name: value for name, value in export.items() if plain.get(name, ...) != value}
    for pointer in ("data", "deleter", "context"):
        if fields.pop(pointer, 1) == 0:
            fields[pointer] = 0
    return fields
