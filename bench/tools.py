"""Runs tensorsan or one of its peers on a target, under the same sanitizer."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import BUILD
from targets import Target
from trials import run_until

PEERS = Path(__file__).resolve().parent / "peers"
PYTHON_PEERS = ("loop", "hypothesis", "atheris")
# Freed memory is overwritten, so that a peer sees a dangling view in prebuilt code too.
ASAN_OPTIONS = (
    "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=4:alloc_dealloc_mismatch=0:"
    "new_delete_type_mismatch=0:allocator_may_return_null=1:symbolize=0:max_free_fill_size=65536"
)
_installing = threading.Lock()


class Missing(Exception):
    """A peer cannot run on this machine."""


@dataclass
class Outcome:
    failures: list[tuple[str, float]] = field(default_factory=list)  # With the seconds to each.
    seconds: float = 0
    steps: int = 0
    first_step: float = 0  # Seconds from the start of the process.
    minimized_in: list[float] = field(default_factory=list)


def under_asan(prefix: Path, *more: str) -> dict[str, str]:
    cache = (BUILD / "CMakeCache.txt").read_text()
    compiler = re.findall(r"^CMAKE_CXX_COMPILER:\w+=(.*)", cache, re.M)[0]
    names = ("libclang_rt.asan.so", f"libclang_rt.asan-{os.uname().machine}.so", "libasan.so")
    asked = (subprocess.check_output([compiler, f"-print-file-name={name}"]) for name in names)
    runtime = next(path.decode().strip() for path in asked if path.startswith(b"/"))
    cxx = prefix / "lib/libstdc++.so.6"
    return {
        **os.environ,
        "LD_PRELOAD": " ".join([runtime, str(cxx) if cxx.exists() else cxx.name, *more]),
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "PYTHONMALLOC": "malloc",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    }


@functools.cache
def packages_for(python: Path) -> Path:
    """Hypothesis and Atheris, in a folder of their own: the environment stays as it is."""
    asked = [str(python), "-c", "import sys; print(sys.implementation.cache_tag, end='')"]
    folder = BUILD.parent / "peers" / subprocess.check_output(asked, text=True)
    pins = PEERS / "requirements.txt"
    if not (folder / pins.name).exists() or (folder / pins.name).read_text() != pins.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        install = [str(python), "-m", "pip", "install", "--target", str(folder), "-r", str(pins)]
        done = subprocess.run(install, capture_output=True, text=True)
        if done.returncode != 0:
            raise Missing(f"pip could not install the peers:\n{done.stderr}")
        shutil.copy(pins, folder)
    return folder


def run_python_peer(peer: str, target: Target, seed: int, seconds: float, *more: str) -> Outcome:
    with _installing:
        packages = packages_for(target.python)
    variables = {**under_asan(target.python.parents[1]), **target.variables}
    variables["PYTHONPATH"] = f"{packages}:{variables.get('PYTHONPATH', '')}".rstrip(":")
    command = [str(target.python), str(PEERS / "main.py"), peer, target.library, *more]
    command += [f"--seed={seed}", f"--time={seconds}"] + ["--first"] * (target.group != "real")
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, env=variables, cwd=folder, capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(f"{peer} broke on {target.library}:\n{done.stderr.decode()[-2000:]}")
    result = json.loads(done.stdout)
    failures = result["failures"]
    return Outcome(
        [(failure["what"], failure["after"]) for failure in failures],
        result["seconds"],
        result["steps"],
        result["first_step"] - started,
        [failure["shrunk_in"] for failure in failures if failure["shrunk_in"]],
    )


def _netlib_input(testers: Path, routine: str, level: int, sizes: str) -> str:
    """The shipped input for one routine, without the tests of error exits."""
    lines = (testers / f"{routine[0]}blat{level}.in").read_text().splitlines()
    lines[6], lines[8], lines[9] = "F", str(len(sizes.split())), sizes
    head = [line for line in lines if "PUT F FOR NO TEST" not in line]
    return "\n".join([*head, f"{routine.upper():6} T", ""])


def run_netlib(target: Target, seconds: float) -> Outcome:
    """First with the shipped sizes, then with the largest that the testers take. No seed."""
    testers = next(Path("/usr/lib").glob("*/blas/xblat3s"), None)
    if testers is None:
        raise Missing("the Netlib testers are not installed: install libblas-test (Debian)")
    variables = {**under_asan(Path(sys.prefix), target.blas), **target.variables}
    routines = [(kind + "gemm", 3) for kind in "sdcz"] + [(kind + "gemv", 2) for kind in "sdcz"]
    routines += [("ssymv", 2), ("dsymv", 2), ("chemv", 2), ("zhemv", 2)]
    outcome = Outcome()
    for sizes in ("0 1 2 3 5 9", "1 4 7 16 17 31 33 64 65"):
        for routine, level in routines if target.group == "real" else routines[:1]:
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                try:
                    done = subprocess.run(
                        [testers.with_name(f"xblat{level}{routine[0]}")],
                        input=_netlib_input(testers.parent, routine, level, sizes).encode(),
                        env=variables,
                        cwd=folder,
                        capture_output=True,
                        timeout=seconds - outcome.seconds,
                    )
                except subprocess.TimeoutExpired:
                    return outcome
                outcome.seconds += time.monotonic() - started
                summary = "".join(path.read_text() for path in Path(folder).glob("*.out"))
            if done.returncode != 0 or "PASSED THE COMPUTATIONAL" not in summary:
                outcome.failures.append((routine, outcome.seconds))
    return outcome


def run_tensorsan(target: Target, seed: int, seconds: float, jobs: int = 1) -> Outcome:
    def has_all(report: dict[str, Any]) -> bool:
        seen = [finding["signature"] for finding in report.get("findings", [])]
        is_seen = (any(re.search(bug.signature, each) for each in seen) for bug in target.bugs)
        return bool(target.bugs) and all(is_seen)

    settings = [f"{name}={value}" for name, value in target.variables.items()]
    options = [f"--seed={seed}", f"--time={seconds}s", f"--jobs={jobs}"]
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        report = run_until(["env", *settings, *target.command, *options], Path(out), has_all)
        if report is None:
            raise RuntimeError(Path(out, "output.txt").read_text())
    stats, findings = report["stats"], report["findings"]
    return Outcome(
        [(finding["signature"], finding["found_after_s"]) for finding in findings],
        stats["seconds"],
        stats["steps"],
        time.monotonic() - started - stats["seconds"],
        [finding["triage_s"] for finding in findings],
    )


def tools_for(target: Target) -> tuple[str, ...]:
    return ("tensorsan", *(("netlib",) if target.blas else PYTHON_PEERS))


def run_tool(tool: str, target: Target, seed: int, seconds: float) -> Outcome:
    if tool == "tensorsan":
        return run_tensorsan(target, seed, seconds)
    if tool == "netlib":
        return run_netlib(target, seconds)
    return run_python_peer(tool, target, seed, seconds)
