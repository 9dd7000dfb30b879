"""What each tool costs on the pinned NumPy and PyTorch, and how tensorsan's cost scales."""

import os
import statistics
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from catalogue import Unavailable, install
from measure import BUILD, children_of
from tables import print_head, print_row
from targets import REAL, Target, planted_targets
from tools import PYTHON_PEERS, Outcome, prepare, run_python_peer, run_tensorsan

# A wrong value and no crash, since Hypothesis cannot shrink what ends its process.
FAULT_TO_MINIMIZE = "strides_exported_in_bytes"
PAIRS = 5
DEFAULT_RUN_SECONDS = 30
OLDER_TORCH = "pytorch-2.4.1"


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


def _run(*arguments: str) -> Target:
    return Target(REAL, (str(BUILD / "bin/tensorsan"), "run", *arguments), [], "torch")


def _rate(outcome: Outcome) -> float:
    return outcome.steps / outcome.seconds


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
    prepare("tensorsan", _run())
    print_head("Tool", "Steps a second", "Against tensorsan", "First step", "Minimising", "Peak")
    ours = 0.0
    for tool in ("tensorsan", *PYTHON_PEERS, "bare"):
        run = run_tensorsan if tool == "tensorsan" else partial(run_python_peer, tool)
        outcome, peak = with_peak(partial(run, _run("sharing"), 1, seconds))
        rate = _rate(outcome)
        ours = ours or rate
        first_step = "" if tool == "bare" else f"{outcome.first_step:.1f} s"
        cells = (f"{rate:,.0f}", f"{rate / ours:.2f}", first_step, _seconds_to_minimize(tool))
        print_row(tool, *cells, f"{peak:.0f} MiB")


def _print_pairs(name: str, one: Callable[[int], Outcome], other: Callable[[int], Outcome]) -> None:
    """The two take turns, so that a change in the machine's speed meets both. Each gets a seed."""
    pairs = [(_rate(one(seed)), _rate(other(seed))) for seed in range(1, PAIRS + 1)]
    ratios = sorted(first / second for first, second in pairs)
    rates = (f"{statistics.median(side):,.0f}" for side in zip(*pairs, strict=True))
    print_row(
        name, *rates, f"{statistics.median(ratios):.2f}", f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    )


def compare_rates(seconds: float) -> None:
    def ours(target: Target, jobs: int = 1) -> Callable[[int], Outcome]:
        return lambda seed: run_tensorsan(target, seed, seconds, jobs)

    sharing = _run("sharing")
    prepare("tensorsan", sharing)
    print_head(f"Median of {PAIRS} pairs", "Steps a second", "Against", "Ratio", "Range")
    _print_pairs(
        "`sharing`, against the bare calls",
        ours(sharing),
        lambda seed: run_python_peer("bare", sharing, seed, seconds / 4),
    )
    _print_pairs("`sharing` with two jobs, against one", ours(sharing, 2), ours(sharing))
    native = _rate(ours(_run("native"))(1))
    runs = {"pinned": _run()}
    try:
        runs[OLDER_TORCH] = _run("--python", str(install(OLDER_TORCH, BUILD.parent / "versions")))
    except Unavailable as reason:
        print(f"skipped {OLDER_TORCH}: {reason}")
    heads = ("Steps a second", "Against `run native`", "Known bugs", "Their share of the time")
    print_head(f"`run --time {DEFAULT_RUN_SECONDS}s --jobs 1`", *heads)
    for name, target in runs.items():
        prepare("tensorsan", target)
        outcome = run_tensorsan(target, 1, DEFAULT_RUN_SECONDS)
        known = sum(bool(failure.known) for failure in outcome.failures)
        rates = (f"{_rate(outcome):,.0f}", f"{_rate(outcome) / native:.2f}")
        print_row(name, *rates, known, f"{outcome.known_seconds / outcome.seconds:.1%}")


def compare_scales(seconds: float) -> None:
    print_head("`run sharing`", "Steps a second", "Ratio", "Peak")
    usual = 0.0
    for name, target, duration in (
        ("As it is", _run("sharing"), seconds),
        ("Programs ten times as long", _run("sharing", "--steps=400"), seconds),
        ("A run ten times as long", _run("sharing"), 10 * seconds),
    ):
        outcome, peak = with_peak(partial(run_tensorsan, target, 1, duration))
        usual = usual or _rate(outcome)
        print_row(
            name, f"{_rate(outcome):,.0f}", f"{_rate(outcome) / usual:.2f}", f"{peak:.0f} MiB"
        )
