"""What each tool costs on the pinned NumPy and PyTorch, and how tensorsan's cost scales."""

import os
import statistics
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from finding_bugs import print_head, print_row
from measure import BUILD, children_of
from targets import Target, planted_targets
from tools import PYTHON_PEERS, Outcome, run_python_peer, run_tensorsan

# A wrong value and no crash, since Hypothesis cannot shrink what ends its process.
FAULT_TO_MINIMIZE = "strides_exported_in_bytes"


def _mebibytes_below(pid: int) -> float:
    """Anonymous memory, with pages that forked processes share counted once."""
    total = 0.0
    try:
        for child in children_of(pid):
            rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
            total += int(rollup.split("Pss_Anon:")[1].split()[0]) / 1024 + _mebibytes_below(child)
    except (OSError, IndexError):
        pass
    return total


def with_peak(run: Callable[[], Outcome]) -> tuple[Outcome, float]:
    peak, done = 0.0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not done.wait(0.5):
            peak = max(peak, _mebibytes_below(os.getpid()))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        outcome = run()
    finally:
        done.set()
        sampler.join()
    return outcome, peak


def _sharing(*options: str) -> Target:
    return Target("real", (str(BUILD / "bin/tensorsan"), "run", "sharing", *options), [], "torch")


def _seconds_to_minimize(tool: str) -> str:
    if tool not in ("tensorsan", "hypothesis"):
        return ""
    (target,) = (t for t in planted_targets(BUILD) if FAULT_TO_MINIMIZE in t.variables.values())
    times = []
    for seed in range(1, 4):
        if tool == "tensorsan":
            times += run_tensorsan(target, seed, 30).minimized_in
        else:
            times += run_python_peer(tool, target, seed, 30, "--shrink").minimized_in
    return f"{statistics.median(times):.2f} s" if times else "not found"


def compare_costs(seconds: float) -> None:
    run_tensorsan(_sharing(), 1, 0.1)  # Compiles the bridges, which happens once for good.
    print_head("Tool", "Steps a second", "Against tensorsan", "First step", "Minimising", "Peak")
    ours = 0.0
    for tool in ("tensorsan", *PYTHON_PEERS, "bare"):
        run = run_tensorsan if tool == "tensorsan" else partial(run_python_peer, tool)
        outcome, peak = with_peak(partial(run, _sharing(), 1, seconds))
        rate = outcome.steps / outcome.seconds
        ours = ours or rate
        first_step = "" if tool == "bare" else f"{outcome.first_step:.1f} s"
        cells = (f"{rate:,.0f}", f"{rate / ours:.2f}", first_step, _seconds_to_minimize(tool))
        print_row(tool, *cells, f"{peak:.0f} MiB")


def compare_scales(seconds: float) -> None:
    print_head("`run sharing`", "Steps a second", "Ratio", "Peak")
    usual = 0.0
    for name, target, duration, jobs in (
        ("As above", _sharing(), seconds, 1),
        ("Two jobs", _sharing(), seconds, 2),
        ("Programs ten times as long", _sharing("--steps=400"), seconds, 1),
        ("A run ten times as long", _sharing(), 10 * seconds, 1),
    ):
        outcome, peak = with_peak(partial(run_tensorsan, target, 1, duration, jobs))
        rate = outcome.steps / outcome.seconds
        usual = usual or rate
        print_row(name, f"{rate:,.0f}", f"{rate / usual:.2f}", f"{peak:.0f} MiB")
