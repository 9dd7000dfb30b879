"""Runs one Python peer on one library, in the tested interpreter, and prints the result as JSON.

The peer gets what its user would do by hand for free: after a failure it starts again in a forked
child, without the step that failed. Only the time from the first step on counts.
"""

import argparse
import contextlib
import ctypes
import gc
import importlib
import json
import mmap
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

HANG_SECONDS = 1.5
MODULES = {"loop": "loop", "hypothesis": "state_machine", "atheris": "fuzzer", "bare": "bare"}


class Progress(ctypes.Structure):
    _fields_ = (
        ("steps", ctypes.c_int64),
        ("started", ctypes.c_double),
        ("failed", ctypes.c_double),
        ("check", ctypes.c_char * 40),
        ("label", ctypes.c_char * 200),
    )


def load(peer: str, library: str) -> tuple[Any, list[Any]]:
    coverage: Any = contextlib.nullcontext()
    if peer == "atheris":
        coverage = importlib.import_module("atheris").instrument_imports(["pool", "operations"])
    importlib.import_module("numpy")
    with coverage:
        importlib.import_module("pool")
    operations = importlib.import_module("operations").operations_for(library)
    return importlib.import_module(MODULES[peer]), operations


def note_failures(progress: Progress, shrinks: bool) -> None:
    """Takes the time of the first failure, before the peer begins to shrink it."""

    def noting(method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            try:
                method(*arguments)
            except Exception as error:
                if not progress.failed:
                    progress.failed = time.monotonic()
                    progress.check = (str(error) or type(error).__name__).encode()[:39]
                if not shrinks:
                    os._exit(1)
                raise

        return call

    pool = sys.modules["pool"].Pool
    for name in ("apply", "drop", "finish"):
        setattr(pool, name, noting(getattr(pool, name)))


def attempt(
    peer: Any, operations: list[Any], progress: Progress, blocked: set[str], seed: int
) -> None:
    def begin(label: str) -> bool:
        if label in blocked or label + " refused" in blocked:
            return False
        progress.started = progress.started or time.monotonic()
        progress.label = label.encode()
        progress.steps += not label.endswith(("refused", "finish"))
        return True

    # What a library does on first use is start-up too.
    warm = sys.modules["pool"].Pool(lambda _: "warm-up" not in blocked)
    progress.label = b"warm-up"
    for operation in (operations[0], operations[-1]):
        warm.apply(operation, 0, 0)
    if hasattr(peer, "prepare"):
        call_all = peer.prepare(operations, seed)
        progress.started = time.monotonic()
        while True:
            progress.steps += call_all()
    peer.run(operations, begin, seed)


def watch(child: int, progress: Progress, seconds: float, hang_seconds: float) -> str:
    """Ends the child, and says how it failed; empty if it did not."""
    seen, changed = (progress.steps, progress.started), time.monotonic()
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        time.sleep(0.005)
        now = time.monotonic()
        if (progress.steps, progress.started) != seen or progress.failed:
            seen, changed = (progress.steps, progress.started), now
        hangs = now - changed > (hang_seconds if progress.started else 20 * hang_seconds)
        if hangs or (progress.started and now - progress.started > seconds):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            return "hang" if hangs else ""
    return (progress.check.decode(errors="replace") or "crash") if ended[1] else ""


def search(peer: Any, operations: list[Any], options: argparse.Namespace) -> dict[str, Any]:
    progress = Progress.from_buffer(mmap.mmap(-1, ctypes.sizeof(Progress)))
    note_failures(progress, options.shrink)
    result: dict[str, Any] = {"failures": [], "seconds": 0.0}
    blocked: set[str] = set()
    while result["seconds"] < options.time:
        progress.started, progress.failed, progress.check = 0, 0, b""
        if (child := os.fork()) == 0:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            try:
                attempt(peer, operations, progress, blocked, options.seed * 1000 + len(blocked))
                os._exit(0)
            except BaseException as error:
                sys.excepthook(type(error), error, error.__traceback__)
                os._exit(1)
        check = watch(
            child, progress, options.time - result["seconds"], HANG_SECONDS * options.slowdown
        )
        now, label = time.monotonic(), progress.label.decode()
        result.setdefault("first_step", progress.started)
        result["seconds"] += (progress.failed or now) - progress.started if progress.started else 0
        if check:
            shrunk_in = now - progress.failed if progress.failed else None
            failure = {"what": f"{check} in {label}", "after": result["seconds"]}
            result["failures"].append({**failure, "shrunk_in": shrunk_in})
        if not check or options.first or label in blocked:
            break
        blocked.add(label)
    return {**result, "steps": progress.steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=MODULES)
    parser.add_argument("library")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time", type=float, default=10)
    parser.add_argument("--slowdown", type=float, default=1, help="of a checker around it")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    parser.add_argument("--shrink", action="store_true", help="let the peer shrink it")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peer, operations = load(options.peer, options.library)
    gc.freeze()
    print(json.dumps(search(peer, operations, options)))


if __name__ == "__main__":
    main()
