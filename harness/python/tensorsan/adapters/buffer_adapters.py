"""Python's own buffers."""

import array
import mmap
import platform
from typing import Any

from tensorsan import Adapter, Shape
from tensorsan.adapter import STRUCT_CODES


class _Buffer(Adapter):
    library = "python"
    version = platform.python_version()
    dtypes: Any = ("uint8",)
    offers = ("buffer",)
    flat = True
    fork_safe = True
    pins_exports = True

    def read(self, buffer: Any) -> Any:
        return memoryview(buffer).tolist()

    def write(self, buffer: Any, last_only: int, value: int) -> None:
        for position in [-1] if last_only else range(len(buffer)):
            buffer[position] = value


class BytesAdapter(_Buffer):
    name = "bytes"

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return data


class BytearrayAdapter(_Buffer):
    name = "bytearray"

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return bytearray(data)

    def resize(self, buffer: Any, count: int, other_references: int) -> None:
        buffer[count:] = bytes(max(count - len(buffer), 0))


class ArrayAdapter(_Buffer):
    name = "array"
    dtypes = tuple(name for name, code in STRUCT_CODES.items() if code in "fdbBhHiIqQ")

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return array.array(STRUCT_CODES[dtype], data)

    def resize(self, buffer: Any, count: int, other_references: int) -> None:
        buffer[count:] = array.array(buffer.typecode, [0]) * (count - len(buffer))


class MmapAdapter(_Buffer):
    name = "mmap"

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        # Private, because the pages of a shared anonymous mapping do not grow with it.
        mapping = mmap.mmap(-1, len(data), flags=mmap.MAP_PRIVATE)
        mapping.write(data)
        return mapping

    def resize(self, buffer: Any, count: int, other_references: int) -> None:
        buffer.resize(max(count, 1))

    def close(self, buffer: Any) -> None:
        buffer.close()


class MemoryviewAdapter(_Buffer):
    name = "memoryview"
    dtypes = tuple(STRUCT_CODES)

    def from_buffer(self, source: Any) -> Any:
        return memoryview(source)

    def write(self, buffer: Any, last_only: int, value: int) -> None:
        if buffer.ndim != 1:
            raise NotImplementedError("memoryview assigns along one axis")
        super().write(buffer, last_only, value)

    def flip(self, view: Any, axis: int) -> Any:
        return self._along_first(view, axis, slice(None, None, -1))

    def _along_first(self, view: Any, axis: int, key: slice) -> Any:
        if axis != 0:
            raise NotImplementedError("memoryview slices its first axis only")
        return view[key]

    def slice(self, view: Any, axis: int, start: int, stop: int, step: int) -> Any:
        return self._along_first(view, axis, slice(start, stop, step))

    def reinterpret(self, view: Any, dtype: str) -> Any:
        if view.ndim != 1:
            raise NotImplementedError("a cast would flatten it")
        return view.cast("B").cast(STRUCT_CODES[dtype])

    def readonly(self, view: Any) -> Any:
        return view.toreadonly()

    def close(self, view: Any) -> None:
        view.release()
