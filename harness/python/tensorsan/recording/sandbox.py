"""Keeps examples off the network and out of the user's files. It is no defence against malice."""

import contextlib
import ctypes
import errno
import os
import platform
import resource
import shutil
import signal
import socket
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorsan.recording.request import RecordingError
from tensorsan.recording.sources import is_environment

_MOST_ENTRIES = 2000
_LARGEST_COPY = 4 << 20
_MOST_COPIED = 64 << 20
_LARGEST_FILE = 2 << 30
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 1, 22, 38, 2


def mirror(folders: list[Path], copy: Path, excluded: Path) -> None:
    """Makes `copy` look like the folders laid over each other, so that relative paths still work.

    Small files are copied, since native code would write through a link. The rest are linked.
    """
    copy.mkdir(parents=True)
    waiting = [(folder, copy) for folder in folders]
    entries = copied = 0
    for folder, into in waiting:
        for path in sorted(folder.glob("*")):
            twin = into / path.name
            if path == excluded or path.name in ("__pycache__", ".git") or os.path.lexists(twin):
                continue
            # What cannot be read here could not be read by the example either.
            with contextlib.suppress(OSError):
                if _is_own_folder(path) and entries + len(os.listdir(path)) <= _MOST_ENTRIES:
                    entries += len(os.listdir(path))
                    twin.mkdir()
                    waiting.append((path, twin))
                elif path.is_file() and _fits(path, copied):
                    shutil.copy2(path, twin)
                    copied += max(twin.stat().st_size, _MOST_COPIED // _MOST_ENTRIES)
                else:
                    twin.symlink_to(path)


def _is_own_folder(path: Path) -> bool:
    return path.is_dir() and not (path.is_symlink() or path.is_mount() or is_environment(path))


def original_of(path: Path, copy: Path, folders: list[Path]) -> Path | None:
    """What a path in a mirror was made from, if anything."""
    if not path.is_relative_to(copy):
        return None
    return next(filter(Path.exists, (folder / path.relative_to(copy) for folder in folders)), None)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()


def _fits(path: Path, copied: int) -> bool:
    return path.stat().st_size <= min(_LARGEST_COPY, _MOST_COPIED - copied)


def _prctl(*arguments: Any) -> None:
    padded = [ctypes.c_ulong(x) if isinstance(x, int) else x for x in (*arguments, 0, 0, 0)]
    if ctypes.CDLL(None, use_errno=True).prctl(*padded[:5]) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise RecordingError(f"examples cannot be kept off the network: prctl: {reason}")


def block_network() -> None:
    """With seccomp, which also holds for native code and for programs that an example starts."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EACCES
    program = [
        (load, 0, 0, 0),  # The system call's number.
        (jump_if_equal, 0, 4, _SOCKET_CALL[platform.machine()]),
        (load, 0, 0, 16),  # Its first argument.
        (jump_if_equal, 1, 0, socket.AF_INET),
        (jump_if_equal, 0, 1, socket.AF_INET6),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(
        _PR_SET_SECCOMP,
        _SECCOMP_MODE_FILTER,
        struct.pack("HP", len(program), ctypes.addressof(code)),
    )


def _watch_writes(scratch: Path, on_litter: Callable[[str], None]) -> None:
    shared = ("/dev/shm", "/tmp", "/var/tmp")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" and event != "os.mkdir":
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if os.path.dirname(path) in shared and not os.path.lexists(path):
            on_litter(path)
        elif event == "open" and path.startswith(f"{scratch}/") and os.path.islink(path):
            original = os.path.realpath(path)
            if os.path.isfile(original) and not original.startswith(f"{scratch}/"):
                os.unlink(path)
                if not arguments[2] & os.O_TRUNC:
                    shutil.copyfile(original, path)

    sys.addaudithook(audit)


def confine(work: Path, temporary: Path, jobs: int, on_litter: Callable[[str], None]) -> None:
    """For a forked process that is about to run examples."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    os.chdir(work)
    os.environ.update(TMPDIR=str(temporary), JOBLIB_TEMP_FOLDER=str(temporary), PWD=str(work))
    tempfile.tempdir = None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, _LARGEST_FILE),
        (resource.RLIMIT_DATA, max(4 << 30, memory // (2 * jobs))),
    ):
        soft, hard = resource.getrlimit(limit)
        if soft == resource.RLIM_INFINITY or value < soft:
            resource.setrlimit(limit, (value, hard))
    _watch_writes(work, on_litter)
