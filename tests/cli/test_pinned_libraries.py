"""The main job, on the real libraries."""

import json
import subprocess
import sys

import pytest

from driver import ROOT, tensorsan, write_program

torch = pytest.importorskip("torch", reason="these tests stress PyTorch")
pytestmark = pytest.mark.skipif(
    not torch.__version__.startswith("2.14."), reason="the expected bugs are PyTorch 2.14's"
)
DANGLING_VIEWS = [
    "torch-resize-after-export",
    "torch-share-memory-under-view",
    "torch-frombuffer-unpinned",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tensorsan(tmp_path_factory.mktemp("run"), "run", "--seed", 1, "--programs", 6000)


def test_known_bugs_do_not_fail_the_run(run):
    assert run.status == 0, run.stdout
    assert run.stdout.startswith("seed 1\n")
    assert run.report["environment"]["torch"].startswith("2.14.")
    assert not {"torch", "libtorch", "numpy", "pybind11"} & set(run.report["skipped"])


@pytest.mark.parametrize("name", DANGLING_VIEWS)
def test_finds_and_shrinks_dangling_view(run, name, tmp_path):
    (finding,) = (each for each in run.findings if each.get("upstream", {}).get("name") == name)
    assert finding["kind"] == "use-after-free"
    assert finding["steps"] <= 6
    assert finding["reproduced"] == finding["attempts"] == 10
    replay = tensorsan(tmp_path, "replay", run.reproducer(finding))
    assert replay.status == 1
    # The free has no step if it comes when the program's last handles are dropped.
    for expected in (finding["id"], "made at step", "\n  freed", "failed 10 times of 10"):
        assert expected in replay.stdout


def test_every_operation_that_is_tried_often_works_sometimes(run):
    # A slip in an adapter would otherwise pass for a refusal.
    never = {
        name
        for name, tally in run.report["operations"].items()
        if tally["worked"] == 0 and tally["refused"] > 20
    }
    assert never == set()
    runtimes = {name.split(":")[0] for name in run.report["operations"]}
    assert runtimes >= {"native", "libtorch", "pybind11", "numpy", "torch", "mmap", "memoryview"}


def test_result_does_not_depend_on_jobs(tmp_path):
    def outcome(jobs):
        done = tensorsan(tmp_path, "run", "owners", "--seed", 5, "--programs", 300, "--jobs", jobs)
        stats = done.report["stats"]
        return stats["program_digest"], stats["steps"], [each["id"] for each in done.findings]

    alone = outcome(1)
    assert alone[2] != []
    assert alone == outcome(3)


def test_thread_sanitizer_raises_no_false_alarm(tmp_path):
    arguments = ("run", "threads", "--sanitizer", "thread", "--seed", 1, "--programs", 300)
    done = tensorsan(tmp_path, *arguments)
    assert done.status == 0, done.stdout
    assert done.report["sanitizer"] == "thread"
    assert done.report["unconfirmed"] == []


ARGUMENT = ("t2 = argument in=t1", "t3 = function t0 t1 during=forward")
HARMLESS_STEPS = {
    "resize under a callback's argument": (*ARGUMENT, "resize t0"),
    "resize through a callback's argument": (*ARGUMENT, "resize t2"),
    "a hook saves another object": (
        "t2 = scope t1 kind=pack",
        "tag t0",
        "t3 = keep t0 by=saved",
        "t4 = recall t3",
    ),
}


@pytest.mark.parametrize("case", HARMLESS_STEPS)
def test_what_autograd_hands_back_raises_no_false_alarm(tmp_path, case):
    start = ("t0 = create torch shape=1 dtype=float32", "t1 = callback")
    program = write_program(tmp_path, *start, *HARMLESS_STEPS[case])
    done = tensorsan(tmp_path, "replay", program, "--attempts", 1)
    assert done.status == 0, done.stdout


def test_every_known_bug_has_a_confirmation_and_those_found_here_fail_it(run):
    for bug in json.loads((ROOT / "harness/known-bugs.json").read_text())["bugs"]:
        assert (ROOT / "repro" / bug["name"] / "confirm.py").exists()
    for finding in run.findings:
        script = ROOT / "repro" / finding["upstream"]["name"] / "confirm.py"
        status = subprocess.run([sys.executable, script], capture_output=True).returncode
        assert status == 10 or status < 0, script
