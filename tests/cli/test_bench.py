"""The peers of ci/bench work: a comparison with a broken peer would flatter us."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from driver import BUILD, ROOT


def bench(*arguments):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "repro"), "TENSORSAN_BUILD": str(BUILD)}
    command = [sys.executable, ROOT / "bench/compare.py", "--seeds=1", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def times_for(fault):
    done = bench("--only=planted", "--planted-time=60", "--bug", fault)
    assert done.returncode == 0, done.stdout + done.stderr
    if "skipped" in done.stdout:
        pytest.skip(done.stdout.strip().splitlines()[0])
    (row,) = (line for line in done.stdout.splitlines() if f": {fault} |" in line)
    return [cell.strip() for cell in row.split("|")[2:-1] if cell.strip()]


def test_every_python_peer_finds_a_plain_fault():
    assert [time.endswith(" s") for time in times_for("strides_exported_in_bytes")] == [True] * 4


def test_the_netlib_testers_find_a_plain_fault():
    if not any(Path("/usr/lib").glob("*/blas/xblat3s")):
        pytest.skip("the Netlib testers are not installed: install libblas-test (Debian)")
    assert [time.endswith(" s") for time in times_for("clears_padding")] == [True] * 2


def test_an_unknown_bug_is_refused():
    done = bench("--bug", "no-such-bug")
    assert done.returncode == 2
    assert "no-such-bug" in done.stderr
