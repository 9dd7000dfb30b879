"""Finds a module that only the examples know how to import, by letting them try."""

import contextlib
import importlib.util
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from tensorsan.recording import sandbox
from tensorsan.recording.examples import Batch
from tensorsan.recording.pytest_examples import run_tests
from tensorsan.recording.request import RecordingError, Request
from tensorsan.recording.sources import named_batches

_MOST_FILES_TRIED = 8


class _Watcher:
    """Ends the process when the package is about to be imported, and says from where."""

    def __init__(self, package: str, answer: Path) -> None:
        self._package, self._answer = package, answer

    def find_spec(self, name: str, path: Sequence[str] | None, _: ModuleType | None = None) -> None:
        spec = PathFinder.find_spec(name, path) if name == self._package else None
        if spec is not None and spec.origin is not None:
            folder = Path(spec.origin).absolute().parents[bool(spec.submodule_search_locations)]
            self._answer.write_bytes(os.fsencode(os.path.normpath(folder)))
            os._exit(0)


def _where_imported(request: Request, batch: Batch, scratch: Path) -> Path | None:
    work, answer = scratch / "work", scratch / "answer"
    originals = [Path.cwd(), Path(batch.path).parent]
    sandbox.remove(scratch)
    sandbox.mirror(originals, work, request.folder)
    process = os.fork()
    if process == 0:
        try:
            os.setsid()
            sandbox.block_network()
            sandbox.confine(work, scratch, 1, lambda _: None)
            signal.alarm(1 + int(request.seconds / 3))
            sys.meta_path.insert(0, _Watcher(request.module.partition(".")[0], answer))
            if batch.kind == "pytest":
                run_tests(batch, lambda _: None)
            else:
                sys.path.insert(0, str(originals[1]))
                sys.argv = [batch.path]
                runpy.run_path(batch.path, run_name="__main__")
        finally:
            os._exit(0)
    os.waitpid(process, 0)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)
    folder = Path(os.fsdecode(answer.read_bytes())) if answer.exists() else None
    sandbox.remove(scratch)
    if folder is not None and folder.is_relative_to(work):
        return sandbox.original_of(folder, work, originals)
    return folder


def extend_path(request: Request) -> list[str]:
    """Adds to `sys.path`, and returns, the folder from which the examples import the module."""
    package = request.module.partition(".")[0]
    spec = importlib.util.find_spec(package)
    # Any folder of that name passes for a namespace package, such as that of the module's sources.
    if spec is not None and spec.origin is not None:
        return []
    batches = named_batches(request)
    batches.sort(key=lambda batch: package.encode() not in Path(batch.path).read_bytes())
    for batch in batches[: 1 if spec else _MOST_FILES_TRIED]:
        if folder := _where_imported(request, batch, request.folder / "scratch"):
            sys.path.insert(1, str(folder))
            here = Path.cwd()
            return [str(folder.relative_to(here) if folder.is_relative_to(here) else folder)]
    if spec is None:
        raise RecordingError(
            f"there is no module named {package}: it is not installed for {sys.executable}, "
            "and is not in this folder. If it is elsewhere, set PYTHONPATH, or give --from a "
            "script or tests that lie beside it"
        )
    return []
