"""The functions of tests/planted_calls, each as a function of one array, for the peers to call."""

from collections.abc import Callable
from typing import Any

import planted_calls


def _gain(values: Any) -> Any:
    return planted_calls.Filter(values).gain()


def _history(values: Any) -> Any:
    history = planted_calls.History()
    history.push(values)
    view = history.view()
    history.push(values)
    return view


def _clipped(values: Any) -> Any:
    planted_calls.clip(values, 2.5)
    return values


_UNARY = "total largest peak smooth first_or_zero median differences count_signs norm length"
OF_VECTORS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(planted_calls, name) for name in f"{_UNARY} gaps doubled".split()},
    "clip": _clipped,
    "dot": lambda values: planted_calls.dot(values, values[:5].copy()),
    "element": lambda values: planted_calls.element(values, 4),
    "gain": _gain,
    "history": _history,
}
OF_MATRICES: dict[str, Callable[[Any], Any]] = {
    "load": lambda matrix: planted_calls.load(planted_calls.save(matrix))
}
