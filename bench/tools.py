"""Runs tensorsan or one of its peers on a target."""

import fcntl
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from measure import BUILD
from targets import CALLS, CALLS_SCRIPT, REAL, Target
from trials import run_until

PEERS = Path(__file__).resolve().parent / "peers"
PYTHON_PEERS = ("loop", "hypothesis", "atheris")
TOOLS = (
    "tensorsan",
    *PYTHON_PEERS,
    "hypothesis-numpy",
    "opcheck",
    "asan-rebuild",
    "valgrind",
    "netlib",
)
REBUILT = BUILD / "test-libraries/asan"
# How much longer a step may take under Valgrind before it counts as hung.
VALGRIND_SLOWDOWN = 20
# Freed memory is overwritten, so that a peer sees a dangling view in prebuilt code too.
ASAN_OPTIONS = (
    "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=4:alloc_dealloc_mismatch=0:"
    "new_delete_type_mismatch=0:allocator_may_return_null=1:symbolize=0:max_free_fill_size=65536"
)
PLAIN_VARIABLES = {
    **os.environ,
    "PYTHONMALLOC": "malloc",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
}


class Missing(Exception):
    """A peer cannot run on this machine."""


@dataclass(frozen=True)
class Failure:
    what: str
    after: float  # Seconds.
    known: str = ""  # The name that tensorsan's known list gives it.


@dataclass
class Outcome:
    failures: list[Failure] = field(default_factory=list)
    seconds: float = 0
    steps: int = 0
    first_step: float = 0  # Seconds from the start of the process.
    minimized_in: list[float] = field(default_factory=list)
    known_seconds: float = 0


@functools.cache
def under_asan(prefix: Path, *more: str) -> dict[str, str]:
    cache = (BUILD / "CMakeCache.txt").read_text()
    compiler = re.findall(r"^CMAKE_CXX_COMPILER:\w+=(.*)", cache, re.M)[0]
    names = ("libclang_rt.asan.so", f"libclang_rt.asan-{os.uname().machine}.so", "libasan.so")
    asked = (subprocess.check_output([compiler, f"-print-file-name={name}"]) for name in names)
    runtime = next(path.decode().strip() for path in asked if path.startswith(b"/"))
    cxx = prefix / "lib/libstdc++.so.6"
    return {
        **PLAIN_VARIABLES,
        "LD_PRELOAD": " ".join([runtime, str(cxx) if cxx.exists() else cxx.name, *more]),
        "ASAN_OPTIONS": ASAN_OPTIONS,
    }


@functools.cache
def packages_for(python: Path) -> Path:
    """Hypothesis and Atheris, in a folder of their own: the environment stays as it is."""
    asked = [str(python), "-c", "import sys; print(sys.implementation.cache_tag, end='')"]
    folder = BUILD.parent / "peers" / subprocess.check_output(asked, text=True)
    pins = PEERS / "requirements.txt"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / pins.name).exists() and (folder / pins.name).read_text() == pins.read_text():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        install = [str(python), "-m", "pip", "install", "--target", str(folder), "-r", str(pins)]
        done = subprocess.run(install, capture_output=True, text=True)
        if done.returncode != 0:
            raise Missing(f"pip could not install the peers:\n{done.stderr}")
        shutil.copy(pins, folder)
    return folder


def _run_python(
    tool: str, target: Target, *arguments: object
) -> subprocess.CompletedProcess[bytes]:
    """Under Valgrind or else with ASan preloaded, and on the rebuilt library where there is one."""
    command = [str(target.python), *map(str, arguments)]
    variables = under_asan(target.python.parents[1])
    if tool == "valgrind":
        if shutil.which("valgrind") is None:
            raise Missing("Valgrind is not installed")
        stop = ["--error-exitcode=1", "--exit-on-first-error=yes"]
        command = ["valgrind", "--quiet", *stop, f"--suppressions={PEERS}/valgrind.supp", *command]
    if tool in ("valgrind", "opcheck"):
        variables = PLAIN_VARIABLES
    variables = {**variables, **target.variables}
    folders = [str(REBUILT)] if tool in ("asan-rebuild", "hypothesis-numpy") else []
    folders += [variables.get("PYTHONPATH", ""), str(packages_for(target.python))]
    variables["PYTHONPATH"] = ":".join(filter(None, folders))
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(command, env=variables, cwd=folder, capture_output=True)


def run_python_peer(tool: str, target: Target, seed: int, seconds: float, *more: str) -> Outcome:
    """Valgrind and the rebuild are only checkers, so the loop drives them."""
    peer = "loop" if tool in ("valgrind", "asan-rebuild") else tool
    is_rebuilt_blas = tool == "asan-rebuild" and target.is_blas
    library = REBUILT / Path(target.library).name if is_rebuilt_blas else target.library
    options = [f"--seed={seed}", f"--time={seconds}", *more] + ["--first"] * (target.group != REAL)
    options += [f"--slowdown={VALGRIND_SLOWDOWN}"] * (tool == "valgrind")
    started = time.monotonic()
    done = _run_python(tool, target, PEERS / "main.py", peer, library, *options)
    if done.returncode != 0:
        raise Missing(f"it broke on {target.library}:\n{done.stderr.decode()[-2000:]}")
    result = json.loads(done.stdout)
    failures = result["failures"]
    return Outcome(
        [Failure(failure["what"], failure["after"]) for failure in failures],
        result["seconds"],
        result["steps"],
        result["first_step"] - started,
        [failure["shrunk_in"] for failure in failures if failure["shrunk_in"]],
    )


def run_calls_peer(tool: str, target: Target, seed: int, seconds: float) -> Outcome:
    """Valgrind and the rebuild run the script that tensorsan records. Times include start-up."""
    scripts = {"hypothesis-numpy": "array_properties.py", "opcheck": "custom_operators.py"}
    script = PEERS / scripts[tool] if tool in scripts else CALLS_SCRIPT
    started = time.monotonic()
    done = _run_python(tool, target, script, seed, seconds)
    elapsed = time.monotonic() - started
    last_words = done.stderr.decode(errors="replace").strip()[-200:]
    return Outcome([Failure(last_words, elapsed)] if done.returncode else [], elapsed)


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
    variables = {**under_asan(Path(sys.prefix), target.library), **target.variables}
    routines = [(kind + "gemm", 3) for kind in "sdcz"] + [(kind + "gemv", 2) for kind in "sdcz"]
    routines += [("ssymv", 2), ("dsymv", 2), ("chemv", 2), ("zhemv", 2)]
    outcome = Outcome()
    for sizes in ("0 1 2 3 5 9", "1 4 7 16 17 31 33 64 65"):
        for routine, level in routines if target.group == REAL else routines[:1]:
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
                outcome.failures.append(Failure(routine, outcome.seconds))
    return outcome


def run_tensorsan(target: Target, seed: int, seconds: float, jobs: int = 1) -> Outcome:
    settings = [f"{name}={value}" for name, value in target.variables.items()]
    options = [f"--seed={seed}", f"--time={seconds}s", f"--jobs={jobs}"]
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        report = run_until(["env", *settings, *target.command, *options], Path(out))
        if report is None:
            raise RuntimeError(Path(out, "output.txt").read_text())
    stats, findings = report["stats"], report["findings"]
    return Outcome(
        [
            Failure(
                each["signature"], each["found_after_s"], each.get("upstream", {}).get("name", "")
            )
            for each in findings
            # `check` finishes its rules however short the time is.
            if each["found_after_s"] <= seconds
        ],
        stats["seconds"],
        stats["steps"],
        time.monotonic() - started - stats["seconds"],
        [finding["triage_s"] for finding in findings],
        stats["known_s"],
    )


def prepare(tool: str, target: Target) -> None:
    """Installs and compiles what is done once for good, so that no run is charged for it."""
    if tool not in ("tensorsan", "netlib"):
        packages_for(target.python)
    elif tool == "tensorsan" and target.command[1] == "run":
        with tempfile.TemporaryDirectory() as out:
            run_until([*target.command, "--programs=1"], Path(out))


def tools_for(target: Target) -> tuple[str, ...]:
    rebuild = () if target.group == REAL else ("asan-rebuild",)
    searchers = ("hypothesis-numpy", "opcheck") if target.group == CALLS else PYTHON_PEERS
    return ("tensorsan", *searchers, *rebuild, "valgrind", *("netlib",) * target.is_blas)


def run_tool(tool: str, target: Target, seed: int, seconds: float) -> Outcome:
    if tool == "tensorsan":
        return run_tensorsan(target, seed, seconds)
    if tool == "netlib":
        return run_netlib(target, seconds)
    run = run_calls_peer if target.group == CALLS else run_python_peer
    return run(tool, target, seed, seconds)
