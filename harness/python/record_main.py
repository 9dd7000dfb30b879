"""What the tested interpreter runs to record the calls that a module's examples make."""

import json
import os
import sys

from tensorsan.recording.request import RecordingError, Request
from tensorsan.recording.session import record

_SOCKET = 3


def _send(message: dict[str, object]) -> None:
    os.write(_SOCKET, json.dumps(message).encode() + b"\n")


def main() -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 14) or sys.implementation.name != "cpython":
        _send({"error": f"{sys.executable} is not CPython 3.10 to 3.14"})
        return
    # Examples that loop over a set must make the same calls in every run.
    if "PYTHONHASHSEED" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    os.set_inheritable(_SOCKET, False)
    os.register_at_fork(after_in_child=lambda: _close_socket(recorder))
    recorder = os.getpid()
    # As `python -m` would find a module that is being worked on.
    sys.path.insert(1, os.getcwd())
    try:
        record(Request.parse(sys.argv[1]), lambda status: _send({"status": status}))
    except RecordingError as error:
        _send({"error": str(error)})
    else:
        _send({"done": True})
    # The tested module's exit handlers are not under test here, and may hang or crash.
    os._exit(0)


def _close_socket(recorder: int) -> None:
    """An example must not be able to write to the supervisor."""
    if os.getppid() == recorder:
        os.close(_SOCKET)


if __name__ == "__main__":
    main()
