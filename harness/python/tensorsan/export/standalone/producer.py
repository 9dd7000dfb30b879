"""A producer of unusual exports.

NumPy supplies the capsule and the deleter. A deleter written in Python could not be called while
an exception is pending, or after the interpreter has ended.
"""

import ctypes
import gc
import weakref
from typing import Any

import numpy as np

from tensorsan.export.standalone.dlpack import managed_in, new_capsule, rename
from tensorsan.export.standalone.memory import guarded


class CapsuleProducer:
    """Offers a capsule that exists already."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> Any:
        return (1, 0)


class Export(np.ndarray):
    """Lives until the deleter of one export is called."""

    alive: Any = weakref.WeakValueDictionary()


def undeleted_exports() -> int:
    while gc.collect():
        pass
    return len(Export.alive)


class Producer:
    """Exports a NumPy array, and sets the given fields of the struct. Version None is legacy."""

    def __init__(self, array: Any, name: bytes | None = None, **fields: Any) -> None:
        self.array, self.name, self.fields = array, name, fields

    def __dlpack__(self, max_version: Any = None, copy: Any = None, **keywords: Any) -> Any:
        fields = dict(self.fields)
        export = (self.array.copy() if copy else self.array).view(Export)
        if max_version and fields.get("version", True):
            capsule = export.__dlpack__(max_version=(1, 0))
        elif fields.get("flags", 0) & 5 or (fields.get("version") or [1])[0] != 1:
            raise BufferError("a legacy capsule cannot say this")
        else:
            capsule = export.__dlpack__()
        managed, export.lists = managed_in(capsule), []
        managed.tensor.data -= fields.get("byte_offset", 0)
        for field, value in fields.items():
            if isinstance(value, list):
                export.lists.append(guarded(np.array(value, np.int64)))
                value = ctypes.cast(export.lists[-1].ctypes.data, ctypes.POINTER(ctypes.c_int64))
            setattr(managed if hasattr(managed, field) else managed.tensor, field, value)
        managed.flags |= 2 if copy else 0
        if self.name:
            rename(capsule, self.name)
        elif managed.deleter and managed.context:
            Export.alive[id(export)] = export
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.fields.get("device", (1, 0))


class Forged(Producer):
    """The array only says where the first element is. Nobody else uses it, so it is not copied."""

    def __dlpack__(self, max_version: Any = None, copy: Any = None, **keywords: Any) -> Any:
        capsule = super().__dlpack__(max_version)
        managed_in(capsule).flags |= 2 if copy else 0
        return capsule


class WithoutKeywords:
    """A producer from before __dlpack__ took `max_version`, `dl_device` and `copy`."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer

    def __dlpack__(self, stream: Any = None) -> Any:
        return self.producer.__dlpack__()

    def __dlpack_device__(self) -> Any:
        return self.producer.__dlpack_device__()


class NewerMajor:
    """Of another major version only the fields up to `flags` are known. Here no more exist."""

    structs: list[Any] = []

    def __init__(self, version: tuple[int, int]) -> None:
        self.version = version

    def __dlpack__(self, max_version: Any = None, **keywords: Any) -> Any:
        if not max_version:
            raise BufferError("it has no legacy form")
        self.structs.append(guarded(np.array([*self.version, 0, 0, 0, 0, 0, 0], np.uint32)))
        return new_capsule(self.structs[-1].ctypes.data, b"dltensor_versioned")

    def __dlpack_device__(self) -> Any:
        return (1, 0)
