"""Keeps a few diverse recordings of each function, whatever the order in which they arrive.

For each feature of a function the best recording that has it is held, and only so many values of
one feature. That bounds memory, and taking minima does not depend on order.
"""

from typing import NamedTuple

from tensorsan.recording.features import WEIGHTS, Feature

_USUAL_RECORDINGS = 12
# Beyond the usual number, a recording must bring an option or parameters that none has.
_MOST_RECORDINGS = 20
_CODE_PATHS = ("option", "given", "parameters")
_MOST_UNHANDY = 5
_MOST_VALUES = {
    "option": 16,
    "given": 24,
    "parameters": 20,
    "raised": 2,
    "crashed": 1,
    "cut": 2,
    "maker": 6,
}
_USUAL_VALUES = 10
_MOST_SLOTS = 96
# As a size rank: under 2**14 elements.
_LARGEST_HANDY = 14


class Rank(NamedTuple):
    """Lower is better."""

    is_slow: bool
    size: int
    has_pickles: bool
    # Where it was seen: the batch, the example and the call.
    place: tuple[int, ...]


class Candidate(NamedTuple):
    function: str
    features: list[Feature]
    rank: Rank
    line: str


_Slots = dict[tuple[str, str], dict[str, Candidate]]


class Selection:
    def __init__(self) -> None:
        self._functions: dict[str, _Slots] = {}

    def __len__(self) -> int:
        return len(self._functions)

    def wants(self, function: str, features: list[Feature], rank: Rank) -> bool:
        slots = self._functions.get(function, {})
        return any(_improves(slots, feature, rank) for feature in features)

    def has_whole_call(self, function: str) -> bool:
        """Whether a call that returned has been stored as it was made."""
        return ("signature", "") in self._functions.get(function, ())

    def is_discovery(self, function: str, features: list[Feature]) -> bool:
        slots = self._functions.get(function)
        return slots is None or any(
            kind in ("option", "given") and value not in slots.get((kind, parameter), ())
            for kind, parameter, value in features
        )

    def offer(self, candidate: Candidate) -> bool:
        slots = self._functions.setdefault(candidate.function, {})
        is_taken = False
        for feature in candidate.features:
            if _improves(slots, feature, candidate.rank):
                kind, parameter, value = feature
                values = slots.setdefault((kind, parameter), {})
                values[value] = candidate
                if len(values) > _MOST_VALUES.get(kind, _USUAL_VALUES):
                    del values[max(values, key=lambda held: (values[held].rank, held))]
                is_taken = True
        return is_taken

    def candidates(self) -> list[Candidate]:
        return [c for _, slots in sorted(self._functions.items()) for c in _held(slots)]

    def chosen(self) -> list[Candidate]:
        return [c for _, slots in sorted(self._functions.items()) for c in _cover(_held(slots))]


def _improves(slots: _Slots, feature: Feature, rank: Rank) -> bool:
    kind, parameter, value = feature
    values = slots.get((kind, parameter))
    if values is None:
        return len(slots) < _MOST_SLOTS
    if value in values:
        return rank < values[value].rank
    if len(values) < _MOST_VALUES.get(kind, _USUAL_VALUES):
        return True
    return any(rank < held.rank for held in values.values())


def _held(slots: _Slots) -> list[Candidate]:
    unique = {id(held): held for values in slots.values() for held in values.values()}
    return sorted(unique.values(), key=lambda candidate: candidate.rank)


def _cover(candidates: list[Candidate]) -> list[Candidate]:
    """Takes, again and again, the recording that adds most to those already taken."""
    # Large or slow ones are for a function that has no others.
    handy = [c for c in candidates if not c.rank.is_slow and c.rank.size <= _LARGEST_HANDY]
    if any(candidate.features[0][0] != "raised" for candidate in handy):
        candidates = [c for c in candidates if c in handy or c.features[0][0] == "crashed"]
        most = _MOST_RECORDINGS
    else:
        most = _MOST_UNHANDY
    covered: set[Feature] = set()
    chosen: list[Candidate] = []

    def gain(candidate: Candidate) -> float:
        worth = sum(WEIGHTS[feature[0]] for feature in set(candidate.features) - covered)
        return worth / (1 + candidate.rank.has_pickles + min(candidate.rank.size, 3) / 2)

    while len(chosen) < most:
        if len(chosen) >= _USUAL_RECORDINGS:
            candidates = [
                c
                for c in candidates
                if any(f[0] in _CODE_PATHS and f not in covered for f in c.features)
            ]
        best = max(candidates, key=gain, default=None)
        if best is None or gain(best) == 0:
            break
        chosen.append(best)
        covered.update(best.features)
    return chosen
