"""The peers of ci/bench work: a comparison with a broken peer would flatter us."""

import os
import re
import subprocess
import sys

import pytest

from driver import BUILD, ROOT


def bench(*arguments):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "repro"), "TENSORSAN_BUILD": str(BUILD)}
    command = [sys.executable, ROOT / "bench/compare.py", "--seeds=1", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def finders_of(fault, *tools):
    chosen = [f"--tool={tool}" for tool in tools]
    done = bench("--only=planted", "--planted-time=60", "--bug", fault, *chosen)
    assert done.returncode == 0, done.stdout + done.stderr
    if re.search("^skipped .*(not installed|could not install)", done.stdout, re.M):
        pytest.skip(done.stdout.strip().splitlines()[0])
    totals = re.findall(r"^\| planted \w+ \| ([\w-]+) \| ([01]) of 1 \|", done.stdout, re.M)
    assert [tool for tool, _ in totals] == list(tools), done.stdout
    return [tool for tool, found in totals if found == "1"]


@pytest.mark.parametrize(
    ("fault", "tools"),
    [
        ("strides_exported_in_bytes", ("tensorsan", "loop", "hypothesis", "atheris")),
        ("clears_padding", ("loop", "hypothesis", "asan-rebuild")),
        ("clears_padding", ("netlib",)),
        ("ignores_strides", ("hypothesis-numpy",)),
        ("reads_before_start", ("asan-rebuild",)),
        ("reads_before_start", ("valgrind",)),
    ],
)
def test_a_peer_finds_a_plain_fault(fault, tools):
    assert finders_of(fault, *tools) == list(tools)


def test_a_checker_misses_what_the_script_does_not_reach():
    assert finders_of("ignores_strides", "tensorsan", "asan-rebuild") == ["tensorsan"]


def test_an_unknown_bug_is_refused():
    done = bench("--bug", "no-such-bug")
    assert done.returncode == 2
    assert "no-such-bug" in done.stderr
