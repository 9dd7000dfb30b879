"""The folder of recordings: its files, and whether they still describe the module and examples."""

import dataclasses
import hashlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorsan.recording.calls import FORMAT
from tensorsan.recording.examples import Batch
from tensorsan.recording.progress import Progress
from tensorsan.recording.request import Request
from tensorsan.recording.selection import Candidate, Rank, Selection
from tensorsan.recording.sources import example_files, files_under

_INDEX, _CALLS, _PROGRESS = "index.json", "calls.jsonl", "progress.jsonl"


def _package_files(request: Request) -> Iterator[Path]:
    """Found without importing the package, which can take seconds."""
    spec = importlib.util.find_spec(request.module.partition(".")[0])
    assert spec is not None
    if spec.submodule_search_locations is None and spec.has_location and spec.origin:
        yield Path(spec.origin)
    for folder in spec.submodule_search_locations or ():
        files = files_under(Path(folder), request.folder)
        yield from (path for path in files if path.suffix in (".py", ".so"))


def fingerprint(request: Request) -> str:
    digest = hashlib.sha256(repr((FORMAT, sys.version, request.module, request.only)).encode())
    for path in _package_files(request):
        if path.exists():
            status = path.stat()
            digest.update(repr((str(path), status.st_size, status.st_mtime_ns)).encode())
    examples = example_files(request)
    digest.update(repr(examples).encode())
    # Examples import what lies beside them, and pytest reads each conftest.py above them.
    folders = {path.parent for path in examples}
    helpers = {path for folder in folders for path in folder.glob("*.py")}
    helpers |= {parent / "conftest.py" for folder in folders for parent in folder.parents}
    for path in sorted({*examples, *helpers, *Path(__file__).parent.glob("*.py")}):
        if path.is_file() and os.access(path, os.R_OK):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _write(path: Path, lines: Iterable[str]) -> str:
    """Replaces the file in one step, and returns the digest of what it now holds."""
    partial, digest = path.with_name(f"{path.name}.partial"), hashlib.sha256()
    with partial.open("wb") as file:
        for line in lines:
            data = line.encode() + b"\n"
            digest.update(data)
            file.write(data)
    partial.replace(path)
    return digest.hexdigest()


class Store:
    def __init__(self, request: Request, paths: list[str]) -> None:
        self._request = request
        self._paths = paths
        self._folder = request.folder
        self._fingerprint = fingerprint(request)

    def is_complete(self) -> bool:
        """A damaged or outdated folder is simply recorded again."""
        try:
            index = json.loads((self._folder / _INDEX).read_bytes())
            digest = hashlib.sha256((self._folder / _CALLS).read_bytes()).hexdigest()
            is_current = (index["fingerprint"], index["digest"]) == (self._fingerprint, digest)
            return is_current and not index["examples"]["left"] and index["reusable"]
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def resume(self) -> tuple[Progress, Selection] | None:
        selection = Selection()
        try:
            with (self._folder / _PROGRESS).open("rb") as file:
                head = json.loads(next(file))
                if head.pop("fingerprint") != self._fingerprint:
                    return None
                head["batches"] = [Batch(**batch) for batch in head["batches"]]
                for function, features, (*rank, place), line in map(json.loads, file):
                    features = list(map(tuple, features))
                    selection.offer(
                        Candidate(function, features, Rank._make([*rank, tuple(place)]), line)
                    )
            return Progress(**head), selection
        except (OSError, ValueError, KeyError, TypeError, AttributeError, StopIteration):
            return None

    def save(self, version: str, progress: Progress, selection: Selection) -> None:
        if progress.left:
            head = {"fingerprint": self._fingerprint, **dataclasses.asdict(progress)}
            entries: list[Any] = [head, *selection.candidates()]
            _write(self._folder / _PROGRESS, map(json.dumps, entries))
        else:
            (self._folder / _PROGRESS).unlink(missing_ok=True)
        lines = [candidate.line for candidate in selection.chosen()]
        if self._paths:
            lines = [json.dumps({**json.loads(line), "paths": self._paths}) for line in lines]
        imports: set[str] = set()
        # Where each function's recordings begin, so that a reader need not parse them all.
        functions: dict[str, list[int]] = {}
        offset = 0
        for line in lines:
            recording = json.loads(line)
            imports.update(recording["imports"])
            for function in dict.fromkeys(call["function"] for call in recording["calls"]):
                if self._request.selects(function):
                    functions.setdefault(function, []).append(offset)
            offset += len(line) + 1
        unrecorded = {
            f: why for f, why in sorted(progress.unrecorded.items()) if f not in functions
        }
        index = {
            "format": FORMAT,
            "module": self._request.module,
            "version": version,
            "fingerprint": self._fingerprint,
            "digest": _write(self._folder / _CALLS, lines),
            # What an example lacked may be installed by the next run.
            "reusable": bool(lines) and not progress.lacks_modules,
            "imports": sorted(imports),
            "paths": self._paths,
            "functions": dict(sorted(functions.items())),
            "public": progress.public,
            "unrecorded": unrecorded,
            "examples": {
                "run": progress.run,
                "failed": progress.failed,
                "stopped": progress.stopped,
                "left": progress.left,
            },
            "crashes": progress.crashes,
            "notes": progress.notes,
            "seconds": round(progress.seconds, 2),
        }
        _write(self._folder / _INDEX, [json.dumps(index, indent=1)])
