"""Runs one turn of a batch, in a forked process, and tells the scheduler what happens."""

import os
import random
import sys
import threading
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic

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
from tensorsan.recording.timer import LONGEST_TEST, Limit, Timer
from tensorsan.recording.tracking import Files, Objects

_SHORTEST_LIMIT = 0.02
# While other batches wait, these are the multiples of its time that a batch may spend on the first
# few parametrisations of its tests, and on the rest. Most batches need far less than their time.
_SHARE_FOR_FEW = 2.5
_SHARE_FOR_MANY = 0.25
_MOST_FRUITLESS = 2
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


class BatchRunner:
    def __init__(self, loaded: Loaded, turn: Turn, pipe: Connection) -> None:
        self._loaded, self._turn, self._pipe = loaded, turn, pipe
        self._process = os.getpid()
        self._sending = threading.RLock()
        self._is_sending = False
        request = loaded.request
        self._finder = ExampleFinder(lambda path: is_example_file(request, turn.batch, path))
        files = Files(
            turn.work.parent, lambda path: sandbox.original_of(path, turn.work, turn.originals)
        )
        context = Context(loaded.names, Objects(), files, self._finder.modules)
        self._recorder = Recorder(context, loaded.selection, request.selects, self._send)
        self._timer = Timer(
            is_busy=lambda: self._is_sending or self._recorder.is_busy,
            discoveries=lambda: self._recorder.discoveries,
            on_delay=self._report_delay,
        )

    def _send(self, *message: object) -> None:
        # An example may fork, or call from several threads.
        if os.getpid() == self._process:
            with self._sending:
                self._is_sending = True
                self._pipe.send(message)
                self._is_sending = False

    def _report_delay(self) -> None:
        # This runs in a signal handler, which must not write into the middle of another message.
        if not self._is_sending:
            self._send("delayed")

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
        turn, batch, recorder = self._turn, self._turn.batch, self._recorder
        order, few = breadth_first(examples)
        self._send("listed", len(order))
        bound = self._loaded.request.seconds
        full = bound / 2 if batch.kind == "script" else min(LONGEST_TEST, bound / 3)
        share = min(full, max(_SHORTEST_LIMIT, turn.seconds / batch.weight))
        short = Limit(share, min(full, share * 10 + 0.25), share < full)
        plan = [(position, short) for position in range(batch.next, len(order))]
        plan += [(at, Limit(full, full, False)) for at in batch.retries if at < len(order)]
        # How many parametrisations of each test in a row have found nothing new.
        fruitless: dict[Hashable, int] = {}
        begun = monotonic()
        for step, (position, limit) in enumerate(plan):
            used = (monotonic() - begun) / turn.seconds
            allowed = 1.0
            if turn.others_wait:
                allowed = _SHARE_FOR_FEW if batch.next <= position < few else _SHARE_FOR_MANY
            if step and used > allowed:
                break
            example = order[position]
            if limit.is_short and used > _SHARE_FOR_MANY and turn.others_wait:
                if fruitless.get(example.group, 0) >= _MOST_FRUITLESS:
                    self._send("postponed", position)
                    continue
            following = order[plan[step + 1][0]] if step + 1 < len(plan) else None
            self._send("started", position, printable(example.origin), limit)
            recorder.begin_example(example.origin, (turn.number, position))
            discoveries = recorder.discoveries
            failure = self._run_example(example, following, limit)
            failure = failure and printable(failure.partition("\n")[0])[:200]
            self._send("ended", self._timer.has_stopped, failure)
            if recorder.discoveries > discoveries:
                fruitless[example.group] = 0
            elif example.group:
                cost = _MOST_FRUITLESS if self._timer.has_stopped else 1
                fruitless[example.group] = fruitless.get(example.group, 0) + cost

    def _run_example(self, example: Example, following: Example | None, limit: Limit) -> str | None:
        _seed()
        os.chdir(self._turn.work)
        try:
            return self._timer.run(lambda: example.run(following), limit)
        except SystemExit as error:
            return f"it exited with {error.code}" if error.code else None
        except BaseException as error:
            return f"{type(error).__name__}: {error}"
        finally:
            if os.getpid() != self._process:
                os._exit(0)


def _seed() -> None:
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(0)
