"""Runs one turn of a batch, in a forked process, and tells the scheduler what happens."""

import os
import random
import signal
import sys
import threading
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from types import FrameType

from tensorsan.recording import sandbox
from tensorsan.recording.calls import printable
from tensorsan.recording.examples import Batch, Example, breadth_first
from tensorsan.recording.hooks import Hooks
from tensorsan.recording.opinfo_examples import opinfo_examples
from tensorsan.recording.public_names import PublicNames, text_attribute
from tensorsan.recording.pytest_examples import CollectionError, run_tests
from tensorsan.recording.recorder import Recorder
from tensorsan.recording.request import Request
from tensorsan.recording.rewriting import ExampleFinder
from tensorsan.recording.script_examples import docstring_examples, script_examples
from tensorsan.recording.selection import Selection
from tensorsan.recording.sources import is_example_file
from tensorsan.recording.spelling import Context
from tensorsan.recording.tracking import Files, Objects

_SHORTEST_LIMIT = 0.02
_REPEAT_SECONDS = 0.01
# An example whose limit was shortened gets it again, this often, while it finds something new.
_MOST_EXTENSIONS = 6
_LONGEST_TEST = 10.0
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


@dataclass
class Loaded:
    """What the recorder prepared before it forked."""

    request: Request
    names: PublicNames
    docstrings: dict[str, str]
    selection: Selection


@dataclass
class Turn:
    batch: Batch
    number: int
    seconds: float
    # Whether other batches have not had a first turn yet.
    others_wait: bool
    work: Path
    temporary: Path
    # The user's folders, of which `work` is a copy.
    originals: list[Path]


class _Stopped(BaseException):
    """Raised in an example that has used up its time."""


def wall_limit(limit: float) -> float:
    """Limits count processor time, so that a busy machine changes little. This one ends a sleep."""
    return max(limit, min(limit * 10 + 1, _LONGEST_TEST))


class BatchRunner:
    def __init__(self, loaded: Loaded, turn: Turn, pipe: Connection) -> None:
        self._loaded, self._turn, self._pipe = loaded, turn, pipe
        self._started = monotonic()
        self._process = os.getpid()
        self._sending = threading.RLock()
        self._is_timed = self._was_stopped = self._is_sending = False
        self._limit, self._discoveries, self._extensions = 0.0, 0, 0
        request = loaded.request
        self._finder = ExampleFinder(lambda path: is_example_file(request, turn.batch, path))
        files = Files(turn.work.parent, self._original)
        context = Context(loaded.names, Objects(), files, self._finder.modules)
        self._recorder = Recorder(context, loaded.selection, request.selects, self._send)

    def _original(self, path: Path) -> Path | None:
        if not path.is_relative_to(self._turn.work):
            return None
        twins = (folder / path.relative_to(self._turn.work) for folder in self._turn.originals)
        return next(filter(Path.exists, twins), None)

    def _send(self, *message: object) -> None:
        # An example may fork, or call from several threads.
        if os.getpid() == self._process:
            with self._sending:
                self._is_sending = True
                self._pipe.send(message)
                self._is_sending = False

    def run(self) -> None:
        turn, batch = self._turn, self._turn.batch
        jobs = self._loaded.request.jobs
        sandbox.confine(turn.work, turn.temporary, jobs, lambda path: self._send("litter", path))
        warnings.simplefilter("ignore")
        hooks = Hooks(self._recorder)
        hooks.install()
        self._finder.install()
        self._recorder.begin_example(batch.label, (turn.number, -1))
        _seed()
        imported = set(sys.modules)
        known = set(self._loaded.names.objects)
        try:
            if batch.kind == "pytest":
                run_tests(batch, self._drive)
            elif batch.kind == "script":
                self._drive(script_examples(batch))
            elif batch.kind == "docstrings":
                self._drive(docstring_examples(batch, self._loaded.docstrings))
            else:
                self._drive(opinfo_examples(batch, hooks, self._recorder))
        except CollectionError as error:
            self._send("unusable", printable(str(error)))
        if len(known) != len(self._loaded.names.objects):
            self._send("public", self._loaded.names.functions())
        fresh = [name for name in list(sys.modules) if name not in imported]
        self._send("imported", [name for name in fresh if self._is_installed(name)])
        self._send("finished")

    def _is_installed(self, module: str) -> bool:
        path = text_attribute(sys.modules.get(module), "__file__")
        is_example = module in self._finder.modules or module.endswith("conftest")
        return not is_example and ("/site-packages/" in path or path.startswith(_STANDARD_LIBRARY))

    def _drive(self, examples: list[Example]) -> None:
        turn, batch = self._turn, self._turn.batch
        order, few = breadth_first(examples)
        self._send("listed", len(order))
        bound = self._loaded.request.seconds
        full = bound / 2 if batch.kind == "script" else min(_LONGEST_TEST, bound / 3)
        # Listing a large file's tests may take all of its time, and some must still run.
        begun = discovered = monotonic()
        seconds = max(turn.seconds - (begun - self._started), turn.seconds / 2)
        short = min(full, max(_SHORTEST_LIMIT, seconds / batch.weight))
        plan = [(position, short) for position in range(batch.next, len(order))]
        plan += [(position, full) for position in batch.retries if position < len(order)]
        slow_groups = set()
        for step, (position, limit) in enumerate(plan):
            # A batch that keeps finding new functions and options may overrun its share.
            is_extra = turn.others_wait and (position >= few or position < batch.next)
            now, dry = monotonic(), seconds * (0.1 if is_extra else 0.4)
            if step and turn.others_wait and now - begun > seconds * (0.25 if is_extra else 2.5):
                break
            if step and now - begun > seconds * 0.7 and now - discovered > dry:
                break
            example = order[position]
            if limit < full and example.group in slow_groups:
                self._send("postponed", position)
                continue
            following = order[plan[step + 1][0]] if step + 1 < len(plan) else None
            self._send("started", position, printable(example.origin), limit, limit < full)
            self._recorder.begin_example(example.origin, (turn.number, position))
            discoveries = self._recorder.discoveries
            failure = self._run_example(example, following, limit, limit < full)
            self._send(
                "ended", self._was_stopped, failure and printable(failure.partition("\n")[0])[:200]
            )
            if self._recorder.discoveries > discoveries:
                discovered = monotonic()
            elif self._was_stopped and example.group:
                slow_groups.add(example.group)

    def _run_example(
        self, example: Example, following: Example | None, limit: float, may_extend: bool
    ) -> str | None:
        self._limit, self._discoveries = limit, self._recorder.discoveries
        self._extensions = _MOST_EXTENSIONS if may_extend else 0
        _seed()
        os.chdir(self._turn.work)
        self._was_stopped = False
        timers = (
            (signal.SIGPROF, signal.ITIMER_PROF, limit),
            (signal.SIGALRM, signal.ITIMER_REAL, wall_limit(limit)),
        )
        try:
            for number, timer, seconds in timers:
                signal.signal(number, self._interrupt)
                # It repeats, for an example that catches everything.
                signal.setitimer(timer, seconds, _REPEAT_SECONDS)
            self._is_timed = True
            try:
                return example.run(following)
            finally:
                self._is_timed = False
        except _Stopped:
            return None
        except SystemExit as error:
            return f"it exited with {error.code}" if error.code else None
        except BaseException as error:
            return f"{type(error).__name__}: {error}"
        finally:
            for _, timer, _ in timers:
                signal.setitimer(timer, 0)
            if os.getpid() != self._process:
                os._exit(0)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self._is_timed or self._is_sending or self._recorder.is_busy:
            return
        is_discovering = self._recorder.discoveries > self._discoveries
        if number == signal.SIGPROF and is_discovering and self._extensions:
            self._discoveries, self._extensions = self._recorder.discoveries, self._extensions - 1
            signal.setitimer(signal.ITIMER_PROF, self._limit, _REPEAT_SECONDS)
            return
        if frame is not None and not _may_interrupt(frame):
            return
        self._was_stopped = True
        raise _Stopped


def _may_interrupt(innermost: FrameType) -> bool:
    """Not in an import or in pytest's own steps: either would break the examples that follow."""
    frame: FrameType | None = innermost
    is_in_test = False
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("importlib._bootstrap"):
            return False
        if module == "_pytest.runner":
            return is_in_test or frame.f_code.co_name == "pytest_runtest_call"
        is_in_test |= module == "_pytest.fixtures" and frame.f_code.co_name == "call_fixture_func"
        frame = frame.f_back
    return not (innermost.f_globals.get("__name__") or "").startswith(("_pytest", "pluggy"))


def _seed() -> None:
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(0)
