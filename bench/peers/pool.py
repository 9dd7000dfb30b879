"""The arrays of one test, and the checks that a careful user makes after each step."""

import gc
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy

from operations import Effect, Operation

# Every step reads every array, so old ones are dropped.
MOST_LIVE = 6


@dataclass
class Entry:
    array: Any
    library: str
    values: Any = None
    memory: object = field(default_factory=object)  # Equal for those that may overlap.
    elements: object = field(default_factory=object)  # Equal for those that must stay equal.
    is_read_only: bool = False

    def read(self) -> Any:
        if self.library == "bytes":
            return bytes(self.array)
        return self.array.to_pylist() if self.library == "pyarrow" else self.array.tolist()

    def traits(self) -> str:
        array = self.array
        if self.library == "numpy" and min(array.strides, default=0) < 0:
            return " negative-stride"
        if self.library == "torch" and array.is_neg():
            return " lazy-negative"
        if self.library == "torch" and array.data_ptr() % array.element_size():
            return " misaligned"
        return " read-only" if self.is_read_only else ""


class Pool:
    """`begin` is told each step's label, and returns whether to take the step."""

    def __init__(self, begin: Callable[[str], bool]) -> None:
        self.entries: list[Entry] = []
        self._begin = begin
        self._made: list[weakref.ref[Any]] = []

    def operands_of(self, operation: Operation) -> list[Entry]:
        if operation.takes == "array":
            return [entry for entry in self.entries if entry.library != "bytes"]
        return [entry for entry in self.entries if entry.library == operation.takes]

    def apply(self, operation: Operation, which: int, argument: int) -> None:
        operands = self.operands_of(operation)
        if operation.takes and not operands:
            return
        source = operands[-1 - which % len(operands)] if operands else Entry(None, "")
        label = f"{operation.name} of {source.library or 'nothing'}{source.traits()}"
        if not self._begin(label):
            return
        try:
            result = operation.call(source.array, argument)
        except (AssertionError, SystemError):
            raise
        except Exception:
            self._begin(label + " refused")
        else:
            self._expect(operation, source, result)
            del result
        self.check()
        del source, operands
        if len(self.entries) > MOST_LIVE:
            self.drop(0)

    def _expect(self, operation: Operation, source: Entry, result: Any) -> None:
        if operation.effect is Effect.OWNER:
            source.elements = object()
            source.values = source.read()
        elif operation.effect is Effect.WRITE:
            for entry in self.entries:
                if entry.memory is source.memory:
                    entry.values = entry.read()
            twins = (entry for entry in self.entries if entry.elements is source.elements)
            assert all(twin.values == source.values for twin in twins), "not-shared"
        elif operation.gives:
            self.entries.append(self._entry_for(operation, source, result))

    def _entry_for(self, operation: Operation, source: Entry, result: Any) -> Entry:
        entry = Entry(result, operation.gives)
        entry.values = entry.read()
        if operation.effect is Effect.NEW:
            if entry.library != "bytes":
                self._made.append(weakref.ref(result))
            return entry
        if operation.effect is Effect.SHARE:
            assert entry.values == source.values, "values"
        if operation.copy:
            return entry
        entry.memory = source.memory
        if operation.copy is False:
            entry.elements = source.elements
        # PyTorch has no read-only tensors, and says so.
        keeps_flag = source.is_read_only and entry.library != "torch"
        entry.is_read_only = keeps_flag or operation.effect is Effect.READ_ONLY
        if entry.is_read_only and entry.library == "numpy" and result.flags.writeable:
            guarded = [e.array for e in self.entries if e.is_read_only and e.library == "numpy"]
            assert not any(numpy.shares_memory(result, other) for other in guarded), "read-only"
            entry.is_read_only = False
        return entry

    def drop(self, which: int) -> None:
        if self.entries and self._begin("drop"):
            del self.entries[which % len(self.entries)]
            self.check()

    def check(self) -> None:
        for entry in self.entries:
            assert entry.read() == entry.values, "changed"

    def finish(self) -> None:
        checks_leaks = self._begin("finish")
        self.entries.clear()
        if checks_leaks and any(made() is not None for made in self._made):
            gc.collect()
            assert all(made() is None for made in self._made), "leak"
