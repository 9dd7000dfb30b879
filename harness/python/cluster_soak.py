"""Runs a soak's shards on a Dask cluster. `tensorsan soak --scheduler` starts it.

A shard's folder travels to a worker as an archive, is soaked for one stretch, and comes back. So no
disk is shared, and a worker that dies costs one stretch, which Dask then runs elsewhere.
"""

import ctypes
import fcntl
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NoReturn

_LONGEST_STRETCH = 600.0
_STRETCHES = 3
_WORKER_WAIT = 600
_PR_SET_PDEATHSIG = 1


def _pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        # The report comes last, after the reproducers that it names.
        for file in sorted(folder.rglob("*"), key=lambda file: file.name == "report.json"):
            if file.is_file() and file.suffix != ".tmp":
                archive.write(file, file.relative_to(folder))
    return packed.getvalue()


def _unpack(packed: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (
        zipfile.ZipFile(io.BytesIO(packed)) as archive,
        tempfile.TemporaryDirectory(dir=folder.parent) as draft,
    ):
        for name in archive.namelist():
            extracted = Path(archive.extract(name, draft))
            target = folder / extracted.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            extracted.replace(target)


def _soak_on_worker(program: str, arguments: list[str], packed: bytes) -> tuple[int, str, bytes]:
    found = program if os.access(program, os.X_OK) else shutil.which("tensorsan")
    if found is None:
        return 2, "tensorsan is not installed on a worker", packed
    prctl = ctypes.CDLL(None).prctl
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "shard")
        _unpack(packed, folder)
        done = subprocess.run(
            [found, "soak", *arguments, "--out", str(folder)],
            capture_output=True,
            check=False,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        return done.returncode, done.stderr.decode(errors="replace")[-2000:], _pack(folder)


def _fail(message: str) -> NoReturn:
    print(f"tensorsan: {message}", file=sys.stderr)
    sys.exit(2)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        _fail("--scheduler needs Dask: pip install 'tensorsan[dask]'")
    try:
        client = distributed.Client(address, timeout=30)
        client.wait_for_workers(1, timeout=_WORKER_WAIT)
    except (OSError, ValueError, TimeoutError) as error:
        _fail(f"cannot use the scheduler at {address}: {error}")
    return client


def _report_of(shard: Path) -> Any:
    path = shard / "report.json"
    return json.loads(path.read_text()) if path.exists() else None


def _seconds_of(shard: Path) -> float:
    report = _report_of(shard)
    return float(report["stats"]["seconds"]) if report else 0.0


def _claim(folder: Path) -> int:
    """Locks the folder for as long as this process lives."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _fail(f"another run is writing to {folder.parent}; choose another --out")
    return descriptor


def main() -> int:
    program, address, out, seconds, seed, baseline, *passed_on = sys.argv[1:]
    budget, home = float(seconds), Path(out, "shards")
    if Path(out, "report.json").exists() and not home.exists():
        _fail(f"{out} holds the results of another command; choose another --out")
    _claim(home)
    client = _connect(address)
    from distributed import as_completed

    # A resumed soak keeps its shards, however many workers there are now.
    count = len(list(home.glob("[0-9]*"))) or len(client.nthreads())
    shards = [home / str(number) for number in range(1, count + 1)]
    for shard in shards:
        shard.mkdir(exist_ok=True)
    running: dict[Any, Path] = {}
    finished = as_completed()

    def go_on(shard: Path) -> None:
        if (spent := _seconds_of(shard)) >= budget:
            return
        until = min(spent + min(budget / _STRETCHES, _LONGEST_STRETCH), budget)
        arguments = [f"--shard={shard.name}/{count}", f"--time={until + 0.01:.2f}", *passed_on]
        arguments += [] if _report_of(shard) and seed == "0" else [f"--seed={seed}"]
        future = client.submit(_soak_on_worker, program, arguments, _pack(shard), pure=False)
        running[future] = shard
        finished.add(future)

    def merge(shown: bool) -> int:
        folders = [str(shard) for shard in shards if _report_of(shard)]
        command = [
            program,
            "report",
            *folders,
            "--out",
            out,
            *(["--baseline", baseline] * bool(baseline)),
        ]
        return subprocess.run(
            command, stdout=None if shown else subprocess.DEVNULL, check=False
        ).returncode

    for shard in shards:
        go_on(shard)
    for future in finished:
        shard = running.pop(future)
        status, complaint, packed = future.result()
        future.release()
        _unpack(packed, shard)
        if status not in (0, 1):
            _fail(f"shard {shard.name} failed: {complaint}")
        print(f"shard {shard.name} of {count} has soaked {_seconds_of(shard):.0f} s", flush=True)
        if merge(shown=False) == 1 and "--fail-fast" in passed_on:
            break
        go_on(shard)
    client.close()
    return merge(shown=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        _fail("interrupted; the same command resumes")
    except Exception as error:
        print(f"tensorsan: the cluster failed: {error!r}", file=sys.stderr)
        sys.exit(3)
