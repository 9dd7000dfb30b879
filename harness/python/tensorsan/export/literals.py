"""Python's own data as a person would type it."""

import math
import struct
from typing import Any

from tensorsan.adapter import STRUCT_CODES

_MOST_LISTED = 32
_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes, range)


def is_plain(value: Any) -> bool:
    """Whether it is data that has a literal, and on which operators run no library's code."""
    if type(value) is slice:
        return is_plain((value.start, value.stop, value.step))
    if type(value) in (tuple, list):
        return all(type(item) in _SCALARS or is_plain(item) for item in value)
    return type(value) in _SCALARS


def literal(value: Any, dtype: str = "") -> str:
    """`dtype` says which numbers any bytes hold."""
    if isinstance(value, list | bytes) and (period := _period(value)) < len(value):
        repeated = f"{literal(value[:period], dtype)} * {math.ceil(len(value) / period)}"
        return repeated if len(value) % period == 0 else f"({repeated})[:{len(value)}]"
    if isinstance(value, bytes):
        return _bytes(value, STRUCT_CODES.get(dtype, "")) if dtype else repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float | complex) and not math.isfinite(abs(value)):
        return f"{type(value).__name__}('{value}')"
    return "..." if value is ... else repr(value)


def subscript(key: Any) -> str:
    if isinstance(key, slice):
        start, stop = ("" if end is None else end for end in (key.start, key.stop))
        return f"{start}:{stop}" + ("" if key.step in (None, 1) else f":{key.step}")
    if isinstance(key, tuple) and key:
        return ", ".join(map(subscript, key)) + "," * (len(key) == 1)
    return literal(key)


def _bytes(data: bytes, code: str) -> str:
    if not data:
        return "b''"
    if not code or len(data) % struct.calcsize(code):
        return f"bytes.fromhex('{data.hex()}')"
    numbers = [number for (number,) in struct.iter_unpack(code, data)]
    if code == "B":
        return f"bytes({numbers})"
    return f"struct.pack('{len(numbers)}{code}', {', '.join(map(literal, numbers))})"


def _period(items: list[Any] | bytes) -> int:
    """After how many items a long sequence repeats itself; or its length."""
    if len(items) > _MOST_LISTED * (8 if isinstance(items, bytes) else 1):
        step = 8 if isinstance(items, bytes) else 1
        for period in range(step, min(len(items) // 2, 16384), step):
            if items[period] == items[0] and items[period:] == items[:-period]:
                return period
    return len(items)
