"""How many varied calls `fuzz calls` makes per second of processor time, beside the bare calls.

The subject is the corrected twin of tests/planted_calls, so no time goes to triage.
"""

import json
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("TENSORSAN_BUILD", ROOT / "build/pinned"))
EXAMPLES = ROOT / "tests/planted_calls/examples.py"
PROGRAMS = 30_000
BARE_CALLS = 200_000


def seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def varied_rate() -> float:
    """Each program makes at least one varied call. Recording and start-up are counted too."""
    with tempfile.TemporaryDirectory() as out:
        command = [BUILD / "bin/tensorsan", "fuzz", "calls", "planted_calls", "--from", EXAMPLES]
        options = ["--seed", 1, "--jobs", 1, "--programs", PROGRAMS, "--out", out]
        variables = {**os.environ, "PYTHONPATH": str(BUILD / "test-libraries")}
        before = seconds_of_children()
        subprocess.run(
            list(map(str, command + options)), env=variables, stdout=subprocess.DEVNULL, check=True
        )
        programs: int = json.loads(Path(out, "report.json").read_text())["stats"]["programs"]
        return programs / (seconds_of_children() - before)


def bare_rate() -> float:
    sys.path.insert(0, str(BUILD / "test-libraries"))
    names = runpy.run_path(str(EXAMPLES))
    call = "planted_calls.smooth(values)"
    return BARE_CALLS / timeit.timeit(call, globals=names, number=BARE_CALLS)


if __name__ == "__main__":
    varied, bare = varied_rate(), bare_rate()
    print(
        f"{varied:.0f} varied calls a second; one costs as much as {bare / varied:.0f} bare calls"
    )
