"""A captured call, and the recording that is made of it and the calls that it needs."""

import base64
import itertools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tensorsan.recording.arrays import Array

FORMAT = 1
MOST_CALLS = 8
LONGEST_LINE = 256 * 1024
_ROOM_FOR_PATHS = 8 * 1024

_PLACEHOLDER = re.compile("\0([acr])([0-9]+)\0")
_sequence = itertools.count()


class Unrecordable(Exception):
    """The message says why a call cannot be stored."""


def placeholder(letter: str, index: int) -> str:
    """Stands for aN, cN or rN until the recording numbers them. No literal's repr holds a NUL."""
    return f"\0{letter}{index}\0"


@dataclass(eq=False)
class Call:
    function: str
    source: str = ""
    imports: set[str] = field(default_factory=set)
    arrays: list[Array] = field(default_factory=list)
    objects: list[bytes] = field(default_factory=list)
    integers: list[tuple[str, int]] = field(default_factory=list)
    # The calls whose results the source names.
    results: list["Call"] = field(default_factory=list)
    # The calls that wrote the files which it reads.
    writers: list["Call"] = field(default_factory=list)
    # Earlier calls on the same objects. They may have changed them, and are kept if there is room.
    history: list["Call"] = field(default_factory=list)
    microseconds: int = 0
    raised: str | None = None
    is_cut: bool = False
    signature: str = ""
    elements: int = 0
    number: int = field(default_factory=lambda: next(_sequence))

    def needs(self) -> set["Call"]:
        """This call, and those without which it cannot be evaluated."""
        return {self}.union(*(call.needs() for call in (*self.results, *self.writers)))


def _size(calls: Iterable[Call]) -> int:
    return sum(sum(a.size for a in c.arrays) + sum(map(len, c.objects)) for c in calls)


def chain_of(last: Call) -> list[Call]:
    """The calls to replay, in the order in which they were made."""
    chain = last.needs()
    if len(chain) > MOST_CALLS:
        raise Unrecordable(f"it needs more than {MOST_CALLS} earlier calls")
    history = {earlier for call in chain for earlier in call.history}
    for earlier in sorted(history, key=lambda call: call.number):
        longer = chain | earlier.needs()
        if len(longer) <= MOST_CALLS and _size(longer) < LONGEST_LINE * 0.7:
            chain = longer
    return sorted(chain, key=lambda call: call.number)


def to_line(chain: list[Call], origin: str) -> str:
    # Each entry is one object, as the calls of the chain saw it in turn.
    arrays: list[list[Array]] = []
    objects: list[bytes] = []
    calls = []

    def number_of(array: Array) -> int:
        for index, uses in enumerate(arrays):
            if array is uses[-1] or array.continues(uses[-1]):
                uses.append(array)
                return index
        arrays.append([array])
        return len(arrays) - 1

    for call in chain:
        numbers = {
            "a": [number_of(array) for array in call.arrays],
            "c": list(range(len(objects), len(objects) + len(call.objects))),
            "r": [chain.index(result) for result in call.results],
        }
        objects += call.objects
        calls.append(
            {
                "function": call.function,
                "source": _numbered(call.source, numbers),
                "arrays": sorted(set(numbers["a"])),
                "results": sorted(set(numbers["r"])),
                "integers": [{"name": name, "value": value} for name, value in call.integers],
                "microseconds": call.microseconds,
                "raised": call.raised,
            }
        )
    recording = {
        "format": FORMAT,
        "origin": printable(origin)[:300],
        "imports": sorted(set().union(*(call.imports for call in chain))),
        "objects": [base64.b64encode(pickled).decode() for pickled in objects],
        "arrays": [uses[0].to_json(any(use.written for use in uses)) for uses in arrays],
        "calls": calls,
    }
    if any(call.is_cut for call in chain):
        recording["cut"] = True
    line = json.dumps(recording, separators=(",", ":"))
    if len(line) >= LONGEST_LINE - _ROOM_FOR_PATHS:
        raise Unrecordable(f"its arguments take more than {LONGEST_LINE // 1024} KiB")
    return line


def _numbered(source: str, numbers: dict[str, list[int]]) -> str:
    return _PLACEHOLDER.sub(lambda found: f"{found[1]}{numbers[found[1]][int(found[2])]}", source)


def printable(text: str) -> str:
    """Without lone surrogates, which a JSON parser may refuse."""
    return text.encode(errors="backslashreplace").decode()
