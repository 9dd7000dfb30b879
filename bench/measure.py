"""Measures throughput, memory and schedulers. docs/figures.md has the command and the results."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("TENSORSAN_BUILD", Path(__file__).parents[1] / "build/pinned"))
os.environ.setdefault("TENSORSAN_CACHE", str(BUILD.parent / "cache"))


def command(out: str, *arguments: object) -> list[str]:
    return [str(BUILD / "bin/tensorsan"), *map(str, arguments), "--jobs", "1", "--out", out]


def report_of(*arguments: object, fault: str = "") -> Any:
    with tempfile.TemporaryDirectory() as out:
        variables = {**os.environ, "PLANTED_FAULT": fault}
        subprocess.run(command(out, *arguments), env=variables, stdout=subprocess.DEVNULL)
        return json.loads(Path(out, "report.json").read_text())


def throughput() -> None:
    print("checked steps a second on one core, triage included")
    for scenario, sanitizer in (("sharing", "none"), ("sharing", "address"), ("native", "address")):
        arguments = ("run", scenario, "--sanitizer", sanitizer, "--seed", 1, "--time", "20s")
        stats = report_of(*arguments)["stats"]
        print(f"  {scenario}, sanitizer {sanitizer}: {stats['steps'] / stats['seconds']:.0f}")


def children_of(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def memory() -> None:
    print("anonymous resident MiB of the worker in the sharing scenario")
    with tempfile.TemporaryDirectory() as out:
        arguments = command(out, "run", "sharing", "--seed", 1, "--time", "125s")
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
            for seconds in range(20, 121, 20):
                time.sleep(20)
                worker = children_of(children_of(process.pid)[0])[0]
                # Without the libraries' code, which is paged in as more kernels are reached.
                status = Path(f"/proc/{worker}/status").read_text()
                size = int(status.split("RssAnon:")[1].split()[0]) / 1024
                print(f"  after {seconds} s: {size:.0f} (process {worker})")


def schedulers() -> None:
    print("schedules until the planted check-then-free race fails (median of 9, at most 5000)")
    library = BUILD / "test-libraries/libplanted_threads.so"
    for scheduler in ("pct", "random", "free"):
        counts = []
        for seed in range(9):
            arguments = ("check", library, "--scenario", "threads", "--scheduler", scheduler)
            more = ("--seed", seed, "--programs", 5000, "--fail-fast")
            report = report_of(*arguments, *more, fault="check_then_free")
            seen = report["findings"] + report["unconfirmed"]
            counts.append(min((finding["program"] + 1 for finding in seen), default=5000))
        misses = counts.count(5000)
        print(f"  {scheduler}: {statistics.median(counts)} ({misses} seeds never failed)")


if __name__ == "__main__":
    benchmarks = {"throughput": throughput, "memory": memory, "schedulers": schedulers}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
