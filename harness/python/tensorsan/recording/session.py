"""One run of the recorder, from the request to the files."""

import contextlib
import fcntl
import gc
import importlib
import importlib.metadata
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable

from tensorsan.recording import opinfo_examples, pytest_examples
from tensorsan.recording.batch_runner import Loaded
from tensorsan.recording.module_search import extend_path
from tensorsan.recording.progress import Progress
from tensorsan.recording.public_names import PublicNames, text_attribute
from tensorsan.recording.request import RecordingError, Request
from tensorsan.recording.sandbox import block_network, remove
from tensorsan.recording.scheduler import Scheduler
from tensorsan.recording.script_examples import docstrings
from tensorsan.recording.selection import Selection
from tensorsan.recording.sources import named_batches, shipped_batches
from tensorsan.recording.store import Store

# Thread pools do not survive a fork, and a plot must not wait for its window to be closed.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
    "PYTHONBREAKPOINT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise RecordingError(f"cannot import {module}: {type(error).__name__}: {error}") from error
    # Nearly all examples import it, and it can only be seeded once it is imported.
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy.random")


def _version(module: str) -> str:
    package = module.partition(".")[0]
    try:
        version = text_attribute(sys.modules[package], "__version__")
        return str(version or importlib.metadata.version(package))
    except importlib.metadata.PackageNotFoundError:
        return ""


def record(request: Request, status: Callable[[str], None]) -> None:
    try:
        request.folder.mkdir(parents=True, exist_ok=True)
        # Another run may be recording into the same folder. Its result then serves this one too.
        fcntl.lockf(os.open(request.folder / "lock", os.O_CREAT | os.O_RDWR, 0o666), fcntl.LOCK_EX)
    except OSError as error:
        raise RecordingError(f"cannot write to {request.folder}: {error.strerror}") from error
    store = Store(request, extend_path(request))
    if not store.is_complete():
        _record(request, store, status)


def _record(request: Request, store: Store, status: Callable[[str], None]) -> None:
    started = time.monotonic()
    named = named_batches(request)
    status(f"importing {request.module}")
    scratch = request.folder / "scratch"
    os.environ.update(_ENVIRONMENT, HYPOTHESIS_STORAGE_DIRECTORY=str(scratch / "hypothesis"))
    warnings.simplefilter("ignore")
    _import(request.module)
    block_network()
    names = PublicNames(request.module, request.selects)
    texts = {} if request.sources else docstrings(names)
    progress, selection = store.resume() or (Progress(), Selection())
    if not progress.batches:
        progress.public = names.functions()
        progress.batches = named or shipped_batches(request, names, texts, progress.notes)
        progress.has_named_examples, progress.lacks_modules = bool(named), bool(progress.notes)
    kinds = {batch.kind for batch in progress.batches if batch.left}
    if "opinfo" in kinds:
        opinfo_examples.operators()
    if "pytest" in kinds:
        pytest_examples.preload()
    names.refresh()
    # Otherwise the first collection in each forked process copies most of this one's pages.
    gc.freeze()

    remove(scratch)
    scheduler = Scheduler(Loaded(request, names, texts, selection), progress, scratch, status)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(scheduler, "is_interrupted", True))
    try:
        # However long the imports took, examples get half of the time.
        scheduler.run(max(started + request.seconds, time.monotonic() + request.seconds / 2))
    finally:
        remove(scratch)
    progress.seconds += time.monotonic() - started
    try:
        store.save(_version(request.module), progress, selection)
    except OSError as error:
        raise RecordingError(f"cannot write to {request.folder}: {error.strerror}") from error
    if scheduler.is_interrupted:
        raise RecordingError("recording was interrupted; the next run goes on from here")
