"""Shares the time among batches, runs each turn in a forked process, and outlives what dies."""

import contextlib
import gc
import importlib
import os
import signal
import statistics
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from tensorsan.recording.batch_runner import BatchRunner, Loaded, Turn
from tensorsan.recording.progress import Progress
from tensorsan.recording.sandbox import mirror, remove
from tensorsan.recording.selection import Candidate
from tensorsan.recording.timer import LONGEST_TEST

# Added to each batch's weight, so that a file with one long test still gets some time.
_BASE_WEIGHT = 5
_MOST_DEATHS = 2
_SHORTEST_TURN = 0.05
# How long past its limit an example may go, in native code that no signal handler can interrupt.
_GRACE_SECONDS = 2.0
_SHORT_GRACE_SECONDS = 0.5
_TEARDOWN_SECONDS = 10.0


@dataclass
class _Running:
    position: int
    origin: str
    may_retry: bool
    stop_at: float


@dataclass
class _Child:
    process: int
    pipe: Connection
    slot: int
    turn: Turn
    started: float
    kill_at: float
    example: _Running | None = None
    calling: Candidate | None = None
    has_advanced: bool = False
    is_finished: bool = False
    litter: list[str] = field(default_factory=list)


class Scheduler:
    def __init__(
        self, loaded: Loaded, progress: Progress, scratch: Path, status: Callable[[str], None]
    ) -> None:
        self._loaded, self._progress, self._scratch = loaded, progress, scratch
        self._status = status
        self._request = loaded.request
        self._children: list[_Child] = []
        self._mirrored: dict[int, list[Path]] = {}
        self._first_importer: dict[str, int] = {}
        self._start_seconds: deque[float] = deque(maxlen=100)
        self._deaths: Counter[int] = Counter()
        self._deadline = 0.0
        self.is_interrupted = False

    def run(self, deadline: float) -> None:
        self._deadline = deadline
        batches = self._progress.batches
        # What an earlier run never reached comes first.
        numbers = sorted(range(len(batches)), key=lambda n: batches[n].total is not None)
        this_round = deque(number for number in numbers if batches[number].left)
        next_round: list[int] = []
        next_status = time.monotonic() + 1
        try:
            while time.monotonic() < deadline and not self.is_interrupted:
                while len(self._children) < self._request.jobs and (this_round or next_round):
                    if not this_round:
                        this_round, next_round = deque(next_round), []
                    self._start(this_round)
                if not self._children:
                    break
                for child in self._poll():
                    number, batch = child.turn.number, child.turn.batch
                    if batch.left and not child.is_finished and self._deaths[number] < _MOST_DEATHS:
                        # One example ended the process, and the others are still owed their turn.
                        self._deaths[number] += 1
                        this_round.appendleft(number)
                    elif batch.left:
                        next_round.append(number)
                if time.monotonic() > next_status:
                    next_status = time.monotonic() + 1
                    self._status(
                        f"recording: {self._progress.run} examples run, {self._progress.left} "
                        f"left, {len(self._loaded.selection)} functions seen"
                    )
            if self.is_interrupted:
                self._handle_unread()
        finally:
            for child in list(self._children):
                self._reap(child)
                # Any other example that the end of the run cuts off stays among those left.
                if child.example is not None and time.monotonic() > child.example.stop_at:
                    self._end_example(child, True, None)

    def _start(self, waiting: deque[int]) -> None:
        batches, now = self._progress.batches, time.monotonic()
        weights = [_BASE_WEIGHT + batches[number].weight for number in waiting]
        # Worked out anew for each turn, so that time which one batch leaves goes to the others.
        # What it will take to start them all is set aside first.
        starting = len(waiting) * statistics.fmean(self._start_seconds or [0])
        left = (self._deadline - now) * self._request.jobs
        seconds = max(left - starting, left / 10) * weights[0] / sum(weights)
        seconds = max(_SHORTEST_TURN, min(seconds, self._deadline - now))
        number = waiting.popleft()
        batch = batches[number]
        slot = min(set(range(self._request.jobs)) - {child.slot for child in self._children})
        folder = self._scratch / str(slot)
        originals = []
        if self._request.sources:
            originals = list(dict.fromkeys([Path.cwd(), Path(batch.path).parent]))
        # Test files of one folder share its copy, as they share the folder in an ordinary run.
        is_reused = batch.kind == "pytest" and originals and self._mirrored.get(slot) == originals
        if not is_reused or not (folder / "work").is_dir():
            remove(folder)
            mirror(originals, folder / "work", self._request.folder)
            self._mirrored[slot] = originals
        (folder / "tmp").mkdir(exist_ok=True)
        others_wait = any(batches[other].total is None for other in waiting)
        turn = Turn(batch, number, seconds, others_wait, folder / "work", folder / "tmp", originals)

        reader, writer = Pipe(duplex=False)
        process = os.fork()
        if process == 0:
            self._run_child(turn, writer)
        writer.close()
        kill_at = now + max(seconds, self._request.seconds / 3)
        self._children.append(_Child(process, reader, slot, turn, now, kill_at))

    def _run_child(self, turn: Turn, pipe: Connection) -> None:
        try:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            BatchRunner(self._loaded, turn, pipe).run()
        except BaseException as error:
            pipe.send(("broken", ascii(error)))
        finally:
            os._exit(0)

    def _poll(self) -> list[_Child]:
        """Handles the messages that have come, and returns the processes that have ended."""
        ready = wait([child.pipe for child in self._children], timeout=0.1)
        ended = []
        for child in list(self._children):
            if child.pipe in ready:
                try:
                    self._handle(child, *child.pipe.recv())
                    is_over = child.is_finished
                except (EOFError, OSError):
                    is_over = True
            else:
                # A process that it started may be holding the pipe open.
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                is_over = bool(os.waitid(os.P_PID, child.process, flags)) and not child.pipe.poll()
            # Messages that are still unread may say that it has moved on.
            patience = LONGEST_TEST if child.pipe in ready or child.pipe.poll() else 0
            is_late = not is_over and time.monotonic() > child.kill_at + patience
            if is_over or is_late:
                self._account_for_end(child, self._reap(child), is_late)
                ended.append(child)
        return ended

    def _handle_unread(self) -> None:
        """Without this, an example that has just ended would be run again by the next run."""
        # A process that is still running may send for ever.
        give_up_at = time.monotonic() + 1
        while time.monotonic() < give_up_at and any(child.pipe.poll() for child in self._children):
            self._poll()

    def _handle(self, child: _Child, kind: str, *fields: Any) -> None:
        progress, batch = self._progress, child.turn.batch
        if kind == "recorded":
            self._loaded.selection.offer(fields[0])
        elif kind == "calling":
            child.calling = fields[0]
        elif kind == "started":
            position, origin, limit = fields
            stop_at = time.monotonic() + limit.elapsed
            child.example, child.calling = _Running(position, origin, limit.is_short, stop_at), None
            child.kill_at = stop_at + (_SHORT_GRACE_SECONDS if limit.is_short else _GRACE_SECONDS)
        elif kind == "delayed" and child.example is not None:
            latest = child.example.stop_at + LONGEST_TEST
            child.kill_at = min(latest, max(child.kill_at, time.monotonic() + _GRACE_SECONDS))
        elif kind == "ended":
            self._end_example(child, *fields)
            child.kill_at = time.monotonic() + _TEARDOWN_SECONDS
        elif kind == "postponed":
            batch.next, child.has_advanced = fields[0] + 1, True
            batch.retries.append(fields[0])
        elif kind == "imported":
            self._preload(child, fields[0])
            child.kill_at = time.monotonic() + _GRACE_SECONDS
        elif kind == "listed":
            self._start_seconds.append(time.monotonic() - child.started)
            batch.total = fields[0]
            batch.next = min(batch.next, fields[0])
            batch.retries = [position for position in batch.retries if position < fields[0]]
        elif kind == "unrecorded":
            progress.unrecorded.setdefault(*fields)
        elif kind == "public":
            progress.public = sorted({*progress.public, *fields[0]})
        elif kind == "litter":
            child.litter.append(fields[0])
        elif kind == "unusable":
            progress.note_failure(batch.label, fields[0])
        elif kind == "broken":
            progress.note_failure(batch.label, fields[0])
        child.is_finished = kind in ("finished", "broken")

    def _end_example(self, child: _Child, is_stopped: bool, failure: str | None) -> None:
        progress, batch, example = self._progress, child.turn.batch, child.example
        assert example is not None
        child.example, child.has_advanced = None, True
        if example.position in batch.retries:
            batch.retries.remove(example.position)
        else:
            batch.next = example.position + 1
        if is_stopped and example.may_retry:
            batch.retries.append(example.position)
            return
        progress.run += 1
        if is_stopped:
            progress.stopped += 1
        elif failure:
            progress.note_failure(example.origin, failure)

    def _preload(self, child: _Child, modules: list[str]) -> None:
        """What two batches have imported is imported here, and later ones inherit it."""
        for module in modules:
            if self._first_importer.setdefault(module, child.turn.number) != child.turn.number:
                with contextlib.suppress(Exception):
                    importlib.import_module(module)
        self._loaded.names.refresh()
        gc.freeze()

    def _account_for_end(self, child: _Child, status: int, is_late: bool) -> None:
        batch, example = child.turn.batch, child.example
        # SIGKILL is our own doing, or that of a machine that is out of memory.
        is_crash = os.WIFSIGNALED(status) and os.WTERMSIG(status) != signal.SIGKILL
        if is_crash:
            number = os.WTERMSIG(status)
            name = signal.Signals(number).name if number < signal.SIGRTMIN else str(number)
            self._progress.note_crash(example.origin if example else batch.label, name)
            if child.calling is not None:
                self._loaded.selection.offer(child.calling)
        if example is not None:
            code = 0 if is_crash else os.waitstatus_to_exitcode(status)
            self._end_example(child, is_late, f"it ended with status {code}" if code else None)
        elif not child.has_advanced:
            # Its examples cannot be listed, and another turn would end in the same way.
            if not is_crash and not child.is_finished:
                reason = "took too long" if is_late else "ended the process"
                self._progress.note_failure(batch.label, f"importing it {reason}")
            batch.total, batch.retries = batch.next, []

    def _reap(self, child: _Child) -> int:
        """Ends the process and all that it started, and removes what they left."""
        self._children.remove(child)
        child.pipe.close()
        os.kill(child.process, signal.SIGKILL)
        status = os.waitpid(child.process, 0)[1]
        with contextlib.suppress(ProcessLookupError, PermissionError):
            # multiprocessing's resource tracker ignores this, and frees the shared memory of the
            # others once they are gone. It is given a moment to do so.
            for _ in range(25):
                os.killpg(child.process, signal.SIGTERM)
                time.sleep(0.02)
            os.killpg(child.process, signal.SIGKILL)
        for path in (child.turn.temporary, *map(Path, child.litter)):
            remove(path)
        return status
