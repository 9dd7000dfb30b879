"""Lets an interpreter load extensions that were built with `-fsanitize=address`.

Their runtime must be the first library of the process, so the interpreter has to start again.
"""

import json
import mmap
import os
import re
import subprocess
import sys
from collections.abc import Callable

# Holds the user's own values of the variables that the restart changed.
_SAVED_VARIABLE = "TENSORSAN_BEFORE_ASAN"
_OPTIONS = "detect_leaks=0:verify_asan_link_order=0:protect_shadow_gap=0"


def _is_instrumented(path: str) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            return image[:4] == b"\x7fELF" and image.find(b"\0__asan_version_mismatch_check") >= 0
    except (OSError, ValueError):
        return False


def _runtime_for(path: str, program: str) -> str | None:
    """The one that it links, as GCC's builds do, or else tensorsan's."""
    linked = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    if found := re.search(r"lib(?:asan|clang_rt\.asan)\S* => (/.*) \(0x", linked):
        return found[1]
    with subprocess.Popen([program, "doctor"], stdout=subprocess.PIPE, text=True) as doctor:
        for line in doctor.stdout or ():
            if found := re.match(r"sanitizer address: (/.*)", line):
                doctor.terminate()
                return found[1]
    return None


def _restart(runtime: str, arguments: list[str]) -> None:
    before = {name: os.environ.get(name) for name in ("LD_PRELOAD", "ASAN_OPTIONS")}
    changed = {
        # ASan must find the C++ library at its start, to stand in front of exceptions.
        "LD_PRELOAD": f"{runtime} libstdc++.so.6 {before['LD_PRELOAD'] or ''}",
        "ASAN_OPTIONS": f"{_OPTIONS}:{before['ASAN_OPTIONS'] or ''}",
        _SAVED_VARIABLE: json.dumps(before),
    }
    os.execve(sys.executable, [sys.executable, *arguments], {**os.environ, **changed})


def restart_when_needed(program: str, arguments: list[str], leave: Callable[[], None]) -> None:
    """Just before such a library is loaded, calls `leave` and runs Python with `arguments`."""
    if saved := os.environ.pop(_SAVED_VARIABLE, None):
        # The processes that this one starts choose their own runtime.
        for name, value in json.loads(saved).items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        return

    def before_loading(event: str, details: tuple[object, ...]) -> None:
        if event not in ("import", "ctypes.dlopen"):
            return
        path = details[1] if event == "import" else details[0]
        if isinstance(path, str | os.PathLike) and _is_instrumented(os.fspath(path)):
            if runtime := _runtime_for(os.fspath(path), program):
                leave()
                _restart(runtime, arguments)

    sys.addaudithook(before_loading)
