"""Unusual moments for an object to die or for code to run."""

import contextlib
import importlib
import os
import signal
import threading
from collections.abc import Callable
from typing import Any

from tensorsan.export.standalone.checks import expect, raised_by


def drop_while_raising(box: list[Any]) -> None:
    """The unfinished tuple has the last reference, and dies with the KeyError in flight."""

    def items() -> Any:
        yield box.pop()
        raise KeyError

    expect("the exception that arrives", raised_by(lambda: tuple(items())), "KeyError")


def continue_in_child() -> None:
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            signal.raise_signal(-status)
        os._exit(status)


def race(*bodies: Callable[[], Any]) -> None:
    """Runs each on a thread of its own, all at once."""
    start = threading.Barrier(len(bodies))
    threads = [threading.Thread(target=lambda run=run: (start.wait(), run())) for run in bodies]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_turn(*bodies: Callable[..., Any]) -> Callable[..., Any]:
    """A callback whose first call runs the first body, and so on. Later calls do nothing."""
    remaining = iter(bodies)
    return lambda *given: next(remaining, lambda *given: None)(*given)


def fail_each_allocation(call: Callable[[], Any]) -> None:
    """Calls it again and again, with each of Python's next allocations failing in turn."""
    testcapi = importlib.import_module("_testcapi")
    successes = 0
    for nth in range(1024):
        with contextlib.suppress(Exception):
            successes, before = 0, successes
            try:
                testcapi.set_nomemory(nth, nth + 1)
                call()
            finally:
                testcapi.remove_mem_hooks()
            successes = before + 1
        if successes > 16:
            return
