"""What grows when the same steps run again and again."""

import ctypes
import gc
import sys
from collections.abc import Callable
from typing import Any

from tensorsan.export.standalone.memory import libc, restart_with


def drift(steps: Callable[[], None], measure: Callable[[], int]) -> int:
    """How far each call of `steps` moves the measure, once caches are full."""
    changes = []
    for _ in range(3):
        gc.collect()
        before = measure()
        for _ in range(100):
            steps()
        gc.collect()
        changes.append(measure() - before)
    return int(min(changes, key=abs) / 100)


class MallocInfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_int * 10)]


def heap_bytes() -> Any:
    libc.mallinfo.restype = MallocInfo
    sys._clear_type_cache()
    return libc.mallinfo().fields[7]


def bytes_leaked_by(steps: Callable[[], None]) -> int:
    restart_with(PYTHONMALLOC="malloc", ARROW_DEFAULT_MEMORY_POOL="system")
    leaked = drift(steps, heap_bytes)
    return leaked if leaked >= 16 else 0  # No heap block is smaller.


def references_gained_by(steps: Callable[[], None], name: str) -> int:
    """To the modules and types of that name, or to the tuple that the steps spell so."""
    steps()
    watched: list[Any] = [sys.modules.get(name, object())]
    types = [object]
    for each in types:
        types += type.__subclasses__(each)
    watched += {each for each in types if each.__name__ == name}
    watched += [each for each in steps.__code__.co_consts if str(each) == name]
    spare = watched * 10_000  # So that losing some frees nothing.
    return drift(steps, lambda: sum(map(sys.getrefcount, spare[: len(watched)])))
