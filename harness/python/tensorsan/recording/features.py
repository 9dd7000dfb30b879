"""What sets a call apart from others of the same function. This must be far cheaper than a copy."""

from typing import Any

from tensorsan.recording.arrays import is_ndarray, is_tensor
from tensorsan.recording.tracking import Objects

# Its kind, the parameter that it is about, and its value.
Feature = tuple[str, str, str]

# How much a feature of each kind is worth. Options and parameters choose among code paths that
# no variation of an array can reach, so they come first.
WEIGHTS = {
    "crashed": 1000,
    "option": 80,
    "given": 80,
    "backward": 60,
    "rank": 40,
    "type": 30,
    "dtype": 20,
    "parameters": 35,
    "maker": 15,
    "raised": 12,
    "cut": 10,
    "integer": 8,
    "signature": 1,
}


class Summary:
    def __init__(self, objects: Objects, arguments: list[tuple[str, Any]]) -> None:
        self._objects = objects
        self.features: list[Feature] = []
        self.elements = 0
        self.has_array = False
        self.has_tracked = False
        for name, value in arguments:
            self._add(name, value, 0)
        self.signature = " ".join([f"{name}={value}" for _, name, value in self.features])
        given = [name for name, value in arguments if value is not None]
        self.features += [("given", "", name) for name in given]
        self.features += [("parameters", "", " ".join(given)), ("signature", "", self.signature)]

    def _add(self, name: str, value: Any, depth: int) -> None:
        kind, add = type(value), self.features.append
        if kind is bool or (kind is str and len(value) <= 24 and "." not in value):
            add(("option", name, str(value)))
        elif kind is int:
            add(("integer", name, "negative" if value < 0 else str(min(value, 2))))
        elif kind is list or kind is tuple or kind is dict:
            self._add_container(name, value, depth)
        elif is_ndarray(value):
            self._add_array(name, kind, value.dtype.char, value.ndim, value.size)
        elif is_tensor(value):
            self._add_array(name, kind, str(value.dtype), value.dim(), value.numel())
            if value.requires_grad:
                add(("backward", "", ""))
        elif value is not None:
            add(("type", name, value.__name__ if kind is type else kind.__name__))
            if tracked := self._objects.find(value):
                self.has_tracked = True
                self.elements += tracked.maker.elements
                add(("maker", name, f"{tracked.maker.function} {tracked.maker.signature}"[:200]))
                if tracked.changes:
                    change = tracked.changes[-1]
                    self.elements += change.elements
                    add(("maker", "", f"{change.function} {change.signature}"[:200]))
            elif kind in (bytes, bytearray, memoryview) or kind.__name__ == "array":
                self.has_array = True
                self.elements += len(value) if kind.__module__ in ("builtins", "array") else 0

    def _add_array(self, name: str, kind: type, dtype: str, rank: int, elements: int) -> None:
        # The arguments of one call mostly share their type, which should count only once.
        is_minor = self.has_array
        self.features.append(("integer" if is_minor else "dtype", name, dtype))
        self.features.append(("rank", name, str(rank)))
        self.features.append(("type", "" if is_minor else name, kind.__name__))
        self.elements += elements
        self.has_array = True

    def _add_container(self, name: str, value: Any, depth: int) -> None:
        first, rank, elements = value, 0, 1
        while type(first) in (list, tuple) and first and rank < 8:
            first, rank, elements = first[0], rank + 1, elements * len(first)
        if type(value) is list and type(first) in (int, float, complex, bool):
            self.features += [("type", name, "list"), ("rank", name, str(rank))]
            self.elements += elements
            return
        self.features.append(("type", name, type(value).__name__))
        if depth < 2:
            items = value.values() if type(value) is dict else value
            for item, _ in zip(items, range(3), strict=False):
                self._add(f"{name}[]", item, depth + 1)

    @property
    def size_rank(self) -> int:
        """Lower is better. Small is quick, but with hardly any elements no layout differs."""
        if self.elements < 4:
            return 2
        if self.elements <= 8192:
            return 0 if self.elements <= 512 else 1
        return self.elements.bit_length()
