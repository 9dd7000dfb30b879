"""Runs a call for an example, and stores it if it adds to what is known of its function."""

import os
import threading
from collections.abc import Callable
from time import thread_time
from typing import Any

from tensorsan.recording.arrays import holds_array
from tensorsan.recording.calls import Call, Unrecordable, chain_of, printable, to_line
from tensorsan.recording.capture import Capture, Target
from tensorsan.recording.cutting import still_runs
from tensorsan.recording.features import Feature, Summary
from tensorsan.recording.parameters import positional_names
from tensorsan.recording.selection import Candidate, Rank, Selection
from tensorsan.recording.spelling import Context

# A line of an example that repeats itself this often in a row is no longer looked at.
_MOST_REPEATS = 16
_MOST_SITES = 50_000
_MOST_SIGNATURES = 50_000
_CUT_RANK = 64
_SLOW_MICROSECONDS = 50_000

# A function, and the code object and instruction that call it.
Site = tuple[str, int, int]


class Recorder:
    def __init__(
        self,
        context: Context,
        selection: Selection,
        selects: Callable[[str], bool],
        send: Callable[..., None],
    ) -> None:
        self.context = context
        self._selection = selection
        self._selects = selects
        self._send = send
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._origin = ""
        self._place: tuple[int, ...] = ()
        self._count = 0
        self._repeats: dict[Site, int] = {}
        self._exhausted: set[Site] = set()
        self._signatures: set[int] = set()
        self._parameters: dict[str, list[str]] = {}
        # Whether a later call was ever able to build on a call of each function.
        self._chains: dict[str, bool] = {}
        self._unrecorded: set[str] = set()
        # How many recordings brought a function, a parameter or an option that was not yet known.
        self.discoveries = 0

    @property
    def is_busy(self) -> bool:
        """Whether our own code is running, which must not be recorded or interrupted."""
        return self._lock.locked()

    def begin_example(self, origin: str, place: tuple[int, ...]) -> None:
        self._origin, self._place, self._count = origin, place, 0
        # Another test or parameter may pass something new, but then mostly at once.
        if len(self._repeats) > _MOST_SITES:
            self.forget_repeats()
        for site in self._exhausted:
            self._repeats[site] = _MOST_REPEATS - 2
        self._exhausted.clear()

    def forget_repeats(self) -> None:
        self._repeats.clear()
        self._exhausted.clear()

    def looks_at(self, site: Site) -> bool:
        return self._repeats.get(site, 0) < _MOST_REPEATS and not self._lock.locked()

    def call(
        self, target: Target, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        seen = self._guarded(self._before, target, site, args, kwargs)
        if seen is None:
            return target.run(*args, **kwargs)
        summary, names, capture, rank = seen
        started = thread_time()
        try:
            result = target.run(*args, **kwargs)
        except Exception as error:
            self._guarded(self._raised, target, summary, names, args, kwargs, capture, error)
            raise
        if capture is not None:
            capture.call.microseconds = round((thread_time() - started) * 1e6)
            self._guarded(self._returned, target, summary, capture, rank, result)
        return result

    def _guarded(self, step: Callable[..., Any], target: Target, *rest: Any) -> Any:
        """An argument that cannot be stored must not make the example fail."""
        if os.getpid() != self._process or not self._lock.acquire(blocking=False):
            return None
        try:
            return step(target, *rest)
        except Exception as error:
            if target.function not in self._unrecorded and self._selects(target.function):
                self._unrecorded.add(target.function)
                reason = str(error)
                if not isinstance(error, Unrecordable):
                    reason = f"reading its arguments raised {type(error).__name__}: {reason}"
                self._send("unrecorded", target.function, printable(reason)[:200])
            return None
        finally:
            self._lock.release()

    def _names(self, target: Target, count: int) -> list[str]:
        if target.function not in self._parameters:
            own_name = target.function.rpartition(".")[2]
            self._parameters[target.function] = positional_names(target.run, own_name)
        names = self._parameters[target.function][:count]
        return names + [f"argument {index + 1}" for index in range(len(names), count)]

    def _rank(self, summary: Summary) -> Rank:
        """The best that the call could turn out to have."""
        return Rank(False, summary.size_rank, False, (*self._place, self._count))

    def _before(
        self, target: Target, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Summary, list[str], Capture | None, Rank | None]:
        function = target.function
        self._count += 1
        self._repeats[site] = self._repeats.get(site, 0) + 1
        names = self._names(target, len(args))
        arguments = [*zip(names, args, strict=True), *kwargs.items()]
        if target.name is None:
            arguments.insert(0, ("self", target.owner))
        summary = Summary(self.context.objects, arguments)
        signature = hash((function, summary.signature, summary.size_rank))
        if signature not in self._signatures and len(self._signatures) < _MOST_SIGNATURES:
            self._signatures.add(signature)
            self._repeats[site] = 0
        if self._repeats[site] >= _MOST_REPEATS:
            self._exhausted.add(site)

        rank = self._rank(summary)
        is_wanted = self._selects(function) and self._selection.wants(
            function, summary.features, rank
        )
        may_chain = self._chains.get(function, True) or summary.has_tracked
        if not is_wanted and not may_chain:
            return summary, names, None, None
        capture = Capture(self.context, target, names, args, kwargs)
        call = capture.call
        call.signature, call.elements = summary.signature, summary.elements
        if is_wanted and call.arrays and not call.is_cut and not capture.names_files:
            # If the process dies in the call, this is the recording that matters most.
            line = to_line(chain_of(call), self._origin)
            self._send("calling", Candidate(function, [("crashed", "", "")], rank, line))
        return summary, names, capture, rank if is_wanted else None

    def _returned(
        self, target: Target, summary: Summary, capture: Capture, rank: Rank | None, result: Any
    ) -> None:
        if rank is not None:
            self._send("calling", None)
        chains = capture.finish(result)
        self._chains[target.function] = chains or self._chains.get(target.function, False)
        if rank is None:
            return
        chain = chain_of(capture.call)
        involved = [capture.call] if target.member == "__setattr__" else chain
        if holds_array(result) or any(call.arrays for call in involved):
            if backward := capture.backward(result):
                chain = chain_of(backward)
            self._offer(chain, summary.features, rank)

    def _raised(
        self,
        target: Target,
        summary: Summary,
        names: list[str],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        capture: Capture | None,
        error: Exception,
    ) -> None:
        self._send("calling", None)
        features = [("raised", "", type(error).__name__)]
        rank = self._rank(summary)
        if not self._selects(target.function):
            return
        if not self._selection.wants(target.function, features, rank):
            return
        # A call that refuses its arguments has hardly ever changed them.
        capture = capture or Capture(self.context, target, names, args, kwargs)
        capture.call.raised = type(error).__name__
        capture.finish(None)
        if capture.call.arrays and not capture.call.is_cut:
            self._offer(chain_of(capture.call), features, rank)

    def _offer(self, chain: list[Call], features: list[Feature], best: Rank) -> None:
        function = chain[-1].function
        rank = best._replace(
            is_slow=sum(call.microseconds for call in chain) > _SLOW_MICROSECONDS,
            has_pickles=any(call.objects for call in chain),
        )
        is_cut = any(call.is_cut for call in chain)
        if is_cut:
            # Trying one costs a fork, so a function that has refused one gets no more.
            if self._selection.has_whole_call(function) or function in self._unrecorded:
                return
            features, rank = [("cut", "", chain[-1].signature)], rank._replace(size=_CUT_RANK)
        if self._selection.wants(function, features, rank):
            candidate = Candidate(function, features, rank, to_line(chain, self._origin))
            if is_cut and not still_runs(candidate.line):
                raise Unrecordable("its arguments are too large, and it refuses smaller ones")
            self.discoveries += self._selection.is_discovery(function, features)
            self._selection.offer(candidate)
            self._send("recorded", candidate)
