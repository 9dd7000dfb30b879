"""Stops an example that has used up its time, at a point from which the next one can go on."""

import signal
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

LONGEST_TEST = 10.0
# The signal repeats, for an example that catches everything.
_REPEAT_SECONDS = 0.01
# An example whose limit was shortened gets it again, this often, while it finds something new.
_MOST_EXTENSIONS = 6


class Limit(NamedTuple):
    """Processor time, so that a busy machine changes little, and elapsed time, to end a sleep."""

    processor: float
    elapsed: float
    # Whether it is shorter than an example is due, only so that others get their turn.
    is_short: bool


class _Stopped(BaseException):
    """Raised in the example."""


class Timer:
    def __init__(
        self,
        is_busy: Callable[[], bool],
        discoveries: Callable[[], int],
        on_delay: Callable[[], object],
    ) -> None:
        """`on_delay` is called whenever the example is left to run on past its limit."""
        self._is_busy, self._discoveries, self._on_delay = is_busy, discoveries, on_delay
        self._limit: Limit | None = None
        self._discovered = self._extensions = 0
        self.has_stopped = False

    def run(self, example: Callable[[], str | None], limit: Limit) -> str | None:
        self.has_stopped = False
        self._extensions = _MOST_EXTENSIONS if limit.is_short else 0
        # Set each time, since an example may have put its own handlers in their place.
        signal.signal(signal.SIGPROF, self._expire)
        signal.signal(signal.SIGALRM, self._expire)
        try:
            try:
                self._start(limit)
                return example()
            finally:
                self._limit = None
        except _Stopped:
            return None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _start(self, limit: Limit) -> None:
        self._limit, self._discovered = limit, self._discoveries()
        signal.setitimer(signal.ITIMER_PROF, limit.processor, _REPEAT_SECONDS)
        signal.setitimer(signal.ITIMER_REAL, limit.elapsed, _REPEAT_SECONDS)

    def _expire(self, _: int, frame: FrameType | None) -> None:
        if self._limit is None or frame is None:
            return
        if self._extensions and self._discoveries() > self._discovered:
            self._extensions -= 1
            self._start(self._limit)
        elif not self._is_busy() and _may_interrupt(frame):
            self.has_stopped = True
            raise _Stopped
        self._on_delay()


def _may_interrupt(innermost: FrameType) -> bool:
    """Not in an import or in pytest's own steps: either would break the examples that follow."""
    frame: FrameType | None = innermost
    is_in_fixture = False
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        function = frame.f_code.co_name
        if module.startswith("importlib._bootstrap"):
            return False
        if module == "_pytest.runner":
            return is_in_fixture or function == "pytest_runtest_call"
        is_in_fixture |= module == "_pytest.fixtures" and function == "call_fixture_func"
        frame = frame.f_back
    return not (innermost.f_globals.get("__name__") or "").startswith(("_pytest", "pluggy"))
