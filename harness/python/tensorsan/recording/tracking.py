"""Remembers which call made an object or wrote a file, so that later calls can be chained to it."""

import enum
import numbers
import os
import re
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorsan.recording.arrays import is_ndarray, is_tensor
from tensorsan.recording.calls import MOST_CALLS, Call, Unrecordable

_MOST_TRACKED = 256
# Objects that allow no weak reference are kept alive, so only a few.
_MOST_HELD = 32
_HAVE_LITERALS = (type(None), str, numbers.Number, type, ModuleType, enum.Enum, slice, set, range)
_WRITE_MODE = re.compile(r"[rwax]b?\+b?|[wax]b?-?")


@dataclass
class Tracked:
    maker: Call
    # What follows rN to reach the object, such as "[1]" or ".tree".
    path: str
    reference: Callable[[], object]
    # Shared by all that one call returned, since a change to a part is a change to the whole.
    changes: list[Call] = field(default_factory=list)
    last_query: Call | None = None

    def history(self) -> list[Call]:
        return [*self.changes, *([self.last_query] if self.last_query else [])]

    def note(self, call: Call, is_change: bool) -> None:
        # The first call with arrays may fit a model, even if it also returns something.
        is_first = bool(call.arrays) and not any(change.arrays for change in self.changes)
        if not is_change and not is_first:
            self.last_query = call if call.arrays else self.last_query
        elif len(self.changes) < MOST_CALLS:
            self.changes.append(call)


class Objects:
    def __init__(self) -> None:
        self.by_id: dict[int, Tracked] = {}
        self._held: list[int] = []

    def find(self, value: object) -> Tracked | None:
        tracked = self.by_id.get(id(value))
        return tracked if tracked is not None and tracked.reference() is value else None

    def add(self, value: Any, maker: Call, path: str = "", parent: Tracked | None = None) -> bool:
        """Tracks a result, or the objects in it. Says whether there were any."""
        if isinstance(value, (tuple, list)) or type(value) is dict:
            items = value.items() if type(value) is dict else enumerate(value)
            return path.count("[") < 2 and any(
                [
                    self.add(item, maker, f"{path}[{key!r}]", parent)
                    for (key, item), _ in zip(items, range(8), strict=False)
                    if type(key) in (int, str)
                ]
            )
        if not _is_trackable(value) or self.find(value):
            return False
        reference: Callable[[], object]
        try:
            reference = weakref.ref(value)
        except TypeError:
            reference = _holding(value)
            self._held.append(id(value))
            if len(self._held) > _MOST_HELD:
                self.by_id.pop(self._held.pop(0), None)
        self.by_id.pop(id(value), None)
        self.by_id[id(value)] = Tracked(maker, path, reference, parent.changes if parent else [])
        if len(self.by_id) > _MOST_TRACKED:
            alive = [item for item in self.by_id.items() if item[1].reference() is not None]
            self.by_id.clear()
            self.by_id.update(alive[-_MOST_TRACKED // 2 :])
        return True


def _holding(value: object) -> Callable[[], object]:
    return lambda: value


def _is_trackable(value: Any) -> bool:
    if type(value) is bytes:
        return len(value) > 1  # Shorter ones are shared by the whole interpreter.
    if is_ndarray(value) or is_tensor(value):
        return type(value).__module__.partition(".")[0] not in ("numpy", "torch")
    is_scalar = hasattr(type(value), "__array_priority__") and type(value).__module__ == "numpy"
    return not (is_scalar or isinstance(value, (*_HAVE_LITERALS, memoryview)))


def _state(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


class Files:
    """`original` gives the user's file of which a path in the scratch folder is a copy."""

    def __init__(self, scratch: Path, original: Callable[[Path], Path | None]) -> None:
        self._scratch = scratch
        self._original = original
        self._writers: dict[str, list[Call]] = {}

    def is_path(self, text: str) -> bool:
        if len(text) > 1024 or "\0" in text or not ("." in text or "/" in text):
            return False
        folder = os.path.dirname(text)
        if folder.strip("/.") and os.path.isdir(folder):
            return True
        return os.path.isfile(text) or os.path.abspath(text) in self._writers

    def is_named_in(self, pickled: bytes) -> bool:
        return os.fsencode(self._scratch) in pickled

    def before(self, texts: list[str]) -> dict[str, tuple[int, int] | None]:
        return {text: _state(text) for text in texts}

    def name_for_replay(self, text: str, call: Call, strings: list[str], is_written: bool) -> str:
        """A plain name, which lands in the replay's own folder, unless the file is only read."""
        path = os.path.abspath(text)
        writers = self._writers.get(path) or self._writers.get(os.path.splitext(path)[0])
        if writers:
            call.writers.append(writers[0])
            # Changes through a handle that the writer returned are part of the file.
            call.history += writers[1:]
        elif os.path.exists(path) and not is_written:
            is_temporary = Path(path).is_relative_to(self._scratch)
            original = self._original(Path(path)) if is_temporary else Path(path)
            if original is None:
                raise Unrecordable("it reads a temporary file that no recorded call wrote")
            if any(map(_WRITE_MODE.fullmatch, strings)):
                raise Unrecordable("it opens an existing file for writing")
            return str(original)
        return os.path.basename(path)

    def note_writer(self, text: str, call: Call) -> None:
        self._writers[os.path.abspath(text)] = [call]
        if len(self._writers) > _MOST_TRACKED:
            del self._writers[next(iter(self._writers))]

    def note_change(self, call: Call) -> None:
        """For a call on an object, which may be an open file."""
        needed = call.needs()
        for writers in self._writers.values():
            if writers[0] in needed and len(writers) < MOST_CALLS:
                writers.append(call)

    @staticmethod
    def has_changed(text: str, before: tuple[int, int] | None) -> bool:
        return _state(text) != before
