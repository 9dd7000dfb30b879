"""Examples, the batches in which they run, and the order that covers a suite breadth first."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

# How many parametrisations of a test run before those of other files have had their turn.
FEW_VARIANTS = 12


@dataclass
class Batch:
    """Examples that run in one process: a script, a test file, some docstrings or some OpInfos."""

    kind: str
    # What origins begin with.
    label: str
    path: str = ""
    members: list[str] = field(default_factory=list)
    # About how many test functions it has. Time is shared in proportion.
    weight: int = 1
    # The rest is its progress, by position in the order of `breadth_first`.
    total: int | None = None
    next: int = 0
    # Stopped early only to give others a turn, and to be run again with the full limit.
    retries: list[int] = field(default_factory=list)

    @property
    def left(self) -> int:
        return self.weight if self.total is None else self.total - self.next + len(self.retries)


@dataclass
class Example:
    origin: str
    # Takes the example that will run next, if known. Raises, or returns a message, if it fails.
    run: Callable[["Example | None"], str | None]
    # Parametrisations of one test share a group, and differ in their values.
    group: Hashable = None
    values: frozenset[tuple[str, Hashable]] = frozenset()
    item: Any = None


def _by_novelty(variants: list[Example]) -> list[Example]:
    """First those that between them use every value of every parameter, and texts before numbers.

    A text mostly names an option, which no variation of a recorded call could make up.
    """
    first: list[Example] = []
    covered: set[tuple[str, Hashable]] = set()
    rest = list(variants)

    def novelty(index: int) -> int:
        return sum(100 if type(value) is str else 1 for _, value in rest[index].values - covered)

    while rest and len(first) < FEW_VARIANTS:
        index = max(range(len(rest)), key=novelty)
        if first and not novelty(index):
            break
        covered |= rest[index].values
        first.append(rest.pop(index))
    return first + rest


def breadth_first(examples: list[Example]) -> tuple[list[Example], int]:
    """One of each group, then a few, then more and more. Also says where the few end."""
    groups: dict[Hashable, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.group or example.origin, []).append(example)
    ordered = [_by_novelty(variants) for variants in groups.values()]
    order: list[Example] = []
    start, end, few = 0, 1, 0
    while len(order) < len(examples):
        for variants in ordered:
            order += variants[start:end]
        if end <= FEW_VARIANTS:
            few = len(order)
        start, end = end, 4 if end == 1 else end * 3
    return order, few
