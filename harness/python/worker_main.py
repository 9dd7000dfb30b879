"""What the tested interpreter runs: it loads the worker and the runtimes, then serves forks."""

import ctypes
import json
import os
import sys
from pathlib import Path

_SOCKET = 3
_HERE = Path(__file__).parent


def _send(message: dict[str, object]) -> None:
    os.write(_SOCKET, json.dumps(message).encode() + b"\n")


def main() -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 14) or sys.implementation.name != "cpython":
        _send({"error": f"{sys.executable} is not CPython 3.10 to 3.14"})
        return
    # Compilers and other helpers that we start must not inherit the sanitizer.
    started_with = dict(os.environ)
    os.environ.pop("LD_PRELOAD", None)
    worker = ctypes.PyDLL(str(_HERE.parent / "libtensorsan_worker.so"))
    worker.tensorsan_load.restype = ctypes.py_object

    from tensorsan._loader import Loader

    # As `python -m` would find a module that is being worked on.
    sys.path.insert(1, os.getcwd())
    loader = Loader(json.loads(sys.argv[1]), lambda status: _send({"status": status}))
    load = ctypes.py_object(loader)
    if sys.argv[2:] != ["--load-in-children"]:
        hello = json.loads(worker.tensorsan_load(load))
        hello["versions"].update(loader.versions())
        hello["skipped"].update(loader.skipped)
        _send(hello)
        # Threads do not survive a fork, and a library that waited for them would seem to hang.
        unsafe = any(not adapter.fork_safe for adapter in loader.adapters)
        if unsafe and len(os.listdir("/proc/self/task")) > 1:
            os.execve(sys.executable, [*sys.orig_argv, "--load-in-children"], started_with)
    os.set_inheritable(_SOCKET, False)
    worker.tensorsan_serve(_SOCKET, load)


if __name__ == "__main__":
    main()
