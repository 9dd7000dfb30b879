"""Known and accepted bugs cost a search little, and excuse nothing but themselves."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from driver import PROGRAM, ROOT, environment, tensorsan

KNOWN = "torch-resize-after-export"
SEARCH = ("check", "planted", "--seed", 1, "--programs", 400)


def steps_in(text):
    return [line for line in text.splitlines() if not line.startswith(("#", "sanitizer"))]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="the known bugs are PyTorch's")
    if not module.__version__.startswith("2.14."):
        pytest.skip("the known bugs are PyTorch 2.14's")


def test_a_known_bug_gets_its_stored_program(tmp_path, torch):
    done = tensorsan(tmp_path, "run", "owners", "--seed", 1, "--programs", 200)
    (finding,) = (each for each in done.findings if each["upstream"]["name"] == KNOWN)
    stored = (ROOT / "repro" / KNOWN / "program.tsn").read_text()
    assert steps_in(done.reproducer(finding).read_text()) == steps_in(stored)
    assert finding["program"] is not None, "the search itself must have met it"
    assert done.report["stats"]["known_s"] >= finding["triage_s"] > 0


def test_a_known_bug_that_no_program_meets_is_not_reported(tmp_path, torch):
    done = tensorsan(tmp_path, "run", "bulk", "--seed", 1, "--programs", 32)
    assert KNOWN not in [each["upstream"]["name"] for each in done.findings]


def test_a_known_bug_is_exported_by_its_name(tmp_path, torch):
    done = tensorsan(tmp_path, "export", KNOWN, "--attempts", 1)
    assert "Confirmed: without tensorsan" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / f"{KNOWN}_repro.py").exists()
    assert (tmp_path / f"{KNOWN}_repro.md").read_text().startswith("# torch: `resize_` frees")


def test_an_accepted_bug_gets_the_program_in_the_baseline(tmp_path):
    fault = "byte_offset_ignored"
    (first,) = tensorsan(tmp_path, *SEARCH, fault=fault).findings
    assert tensorsan(tmp_path, "accept", "--reason", "planted", "--baseline", "b.json").status == 0
    # Minimising would take this step away again.
    baseline = (tmp_path / "b.json").read_text()
    (tmp_path / "b.json").write_text(baseline.replace('"end"', '"t99 = create native", "end"'))
    again = tensorsan(tmp_path, *SEARCH, "--baseline", "b.json", fault=fault)
    (finding,) = again.findings
    assert (again.status, finding["id"]) == (0, first["id"])
    assert finding["steps"] == first["steps"] + 1


def test_triage_on_several_workers_gives_the_findings_of_one(tmp_path):
    def outcome(jobs):
        search = ("run", "sharing", "descriptors", "--with", "planted", "--sanitizer", "none")
        faults = "byte_offset_ignored,null_strides_dereferenced,strides_exported_in_bytes"
        more = ("--seed", 1, "--programs", 300, "--jobs", jobs)
        done = tensorsan(tmp_path, *search, *more, fault=faults)
        return [(each["id"], each["program"], each["steps"]) for each in done.findings]

    alone = outcome(1)
    assert len(alone) >= 3
    assert outcome(4) == alone


def test_the_search_finds_bugs_while_a_bridge_is_compiled(tmp_path, torch):
    assert tensorsan(tmp_path, "run", "sharing", "--programs", 1).status == 0
    compiled = Path(os.environ.get("TENSORSAN_CACHE", Path.home() / ".cache/tensorsan"))
    # Holding its locks stands in for another process that is compiling.
    cache, bridges = tmp_path / "cache", list(compiled.glob("libtorch_bridge-*.so"))
    shutil.copytree(compiled, cache, ignore=shutil.ignore_patterns("libtorch*", "[ae]*"))
    locks = [(cache / bridge.name).with_suffix(".lock").open("w") for bridge in bridges]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    command = [PROGRAM, "run", "owners", "--seed", "1", "--time", "1s"]
    variables = {**environment(), "TENSORSAN_CACHE": str(cache)}
    with subprocess.Popen(
        ["timeout", "300", *command], cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True
    ) as process:
        has_finding = any(line.startswith("KNOWN") for line in process.stdout)
        for bridge, lock in zip(bridges, locks, strict=True):
            shutil.copy(bridge, cache)
            lock.close()
        process.stdout.read()
    assert (has_finding, process.returncode) == (True, 0)
    report = json.loads((tmp_path / "tensorsan-out/report.json").read_text())
    assert report["operations"]["libtorch:create"]["worked"] > 0
