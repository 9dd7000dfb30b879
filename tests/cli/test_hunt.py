"""`tensorsan hunt` and the pytest plugin, on examples/hunt and tests/hunted."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from driver import LIBRARIES, PROGRAM, ROOT, Run, tensorsan
from hunting import (
    EXAMPLES,
    HUNTED,
    ONCE,
    assert_nothing_found,
    assert_pinned,
    hunt,
    only_finding,
    run_suite,
)

pytestmark = pytest.mark.usefixtures("hunt_surroundings")
PLANTED = {
    "slice_used": "use-after-free",
    "never_used": "use-after-free",
    "raw_pointer": "use-after-free",
    "born_dangling": "use-after-free",
    "unmapped": "use-after-free",
    "buffer_moved": "use-after-free",
    "released_twice": "double-free",
    "allocator_without_gil": "wrong-thread",
    "never_released": "leak",
    "lost_reference": "use-after-free",
    "in_thread": "use-after-free",
    "in_child": "use-after-free",
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_pinned_to_its_lines(tmp_path, name):
    finding = only_finding(hunt(tmp_path, "python", HUNTED / "planted.py", name), PLANTED[name])
    marks = "slice_used" if name.startswith("in_") else name
    assert_pinned(finding, HUNTED / "planted.py", f"{marks}: ")


def test_the_twins_of_the_planted_faults_are_clean(tmp_path):
    hunt(tmp_path, "python", HUNTED / "planted.py", ",".join(PLANTED), "fixed").assert_clean()


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_the_twins_are_clean_under_the_other_sanitizers(tmp_path, sanitizer):
    command = ("python", HUNTED / "planted.py", "slice_used,released_twice,in_thread", "fixed")
    assert_nothing_found(hunt(tmp_path, *command, options=(*ONCE, "--sanitizer", sanitizer)))


def test_a_correct_program_is_neither_reported_nor_broken(tmp_path):
    run = hunt(tmp_path, "python", "-I", HUNTED / "correct.py")
    run.assert_clean()
    assert any("grows across exchanges" in note["text"] for note in run.report["notes"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a_finalizer_without_gil", "wrong-thread"), ("b_struct_not_kept", "use-after-free")],
)
def test_an_example_is_pinned_and_its_twin_is_clean(tmp_path, name, kind):
    script = EXAMPLES / f"{name}.py"
    assert_pinned(only_finding(hunt(tmp_path, "python", script), kind), script)
    hunt(tmp_path, "python", EXAMPLES / f"{name}_fixed.py").assert_clean()


def test_a_known_bug_in_the_users_program_fails_the_hunt_with_advice(tmp_path):
    run = hunt(tmp_path, "python", EXAMPLES / "dangling_view.py")
    finding = only_finding(run, "use-after-free")
    assert_pinned(finding, EXAMPLES / "dangling_view.py")
    assert finding["upstream"]["name"] == "torch-resize-after-export"
    assert "to avoid it" in run.stdout
    assert "`self.view` in mean" in run.stdout
    assert (finding["libraries"], "died with" in finding["title"]) == (["torch"], False)
    assert "epoch 4" in run.stdout  # What it had printed is not lost.


def test_a_tensor_over_a_buffer_that_grows_is_caught(tmp_path):
    code = "import torch; b = bytearray(16); t = torch.frombuffer(b, dtype=torch.uint8)[2:]\n"
    run = hunt(tmp_path, "python", "-c", code + "b += bytes(4096)\nt.sum()")
    assert only_finding(run, "use-after-free")["upstream"]["name"] == "torch-frombuffer-unpinned"
    assert "a PyTorch tensor: `t`" in run.stdout


def test_correct_pytorch_programs_are_clean(tmp_path):
    # In one process, to import PyTorch once. Report D's script is correct from PyTorch 2.5 on.
    names = ["dangling_view_fixed", "d_hooks_left_in_unpack", "d_hooks_left_in_unpack_fixed"]
    paths = [str(EXAMPLES / f"{name}.py") for name in [*names, "training_loop"]]
    code = f"import runpy\nfor path in {paths}: runpy.run_path(path, run_name='__main__')"
    run = hunt(tmp_path, "python", "-c", code)
    run.assert_clean()
    assert run.report["stats"]["steps"] > 2048  # The workers' exchanges count too.


def test_numpys_own_dlpack_tests_are_clean(tmp_path):
    tests = ("-p", "no:cacheprovider", "--noconftest", "--pyargs", "numpy._core.tests.test_dlpack")
    hunt(tmp_path, "python", "-m", "pytest", *tests).assert_clean()


def test_the_stress_is_reduced_and_the_reproducer_replays(tmp_path):
    script = EXAMPLES / "b_struct_not_kept.py"
    run = hunt(tmp_path, "python", script, options=("--seed", 1, "--attempts", 2))
    finding = only_finding(run, "use-after-free")
    assert finding["reproduced"] == finding["attempts"]
    assert finding["plain"]["failed"] == 0 < finding["plain"]["attempts"]
    assert finding["steps"] == 1 or not finding["minimal"]
    replay = tensorsan(tmp_path, "replay", run.reproducer(finding))
    assert replay.status == 1
    assert finding["id"] in replay.stdout

    recipe = json.loads(run.reproducer(finding).read_text())
    (tmp_path / "calm.hunt").write_text(json.dumps({**recipe, "events": []}))
    assert tensorsan(tmp_path, "replay", "calm.hunt", "--attempts", 1).status == 0


def test_the_first_reproducer_format_still_replays():
    assert tensorsan(ROOT, "replay", "tests/formats/hunt-1.hunt").status == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [('{"format": 2}', "format 2"), ('{"format": 1', "parse error"), ('{"format": 1}', "command")],
)
def test_a_bad_reproducer_is_refused(tmp_path, content, complaint):
    (tmp_path / "bad.hunt").write_text(content)
    run = tensorsan(tmp_path, "replay", "bad.hunt")
    assert run.status == 2
    assert complaint in run.stderr


@pytest.mark.skipif(shutil.which("gdb") is None, reason="gdb is not installed")
def test_gdb_stops_at_the_failure(tmp_path):
    run = hunt(tmp_path, LIBRARIES / "hunted_native")
    command = [PROGRAM, "replay", run.reproducer(run.findings[0]), "--gdb"]
    session = subprocess.run(command, input="backtrace\n", capture_output=True, text=True)
    assert session.returncode == 1
    assert re.search(r"#\d+ .* in main .*\s+at .*native.cpp", session.stdout), session.stdout


def test_a_native_program_gets_the_guarded_heap(tmp_path):
    finding = only_finding(hunt(tmp_path, LIBRARIES / "hunted_native"), "use-after-free")
    assert_pinned(finding, HUNTED / "native.cpp")
    assert_nothing_found(hunt(tmp_path, LIBRARIES / "hunted_native", "fixed"))


def test_every_run_gets_the_arguments_and_the_piped_input(tmp_path):
    command = [PROGRAM, "hunt", "--programs", "2", "sh", "-c", 'echo "$1" $(wc -c)', "sh", "--a b"]
    done = subprocess.run(command, cwd=tmp_path, input=bytes(300000), capture_output=True)
    assert done.returncode == 0
    assert done.stdout.count(b"--a b 300000\n") == 2


def test_the_programs_own_failure_is_no_finding(tmp_path):
    run = hunt(tmp_path, "python", "-c", "raise KeyError('mine')", options=())
    assert (run.status, run.findings) == (2, [])
    assert "KeyError: 'mine'" in run.stderr
    assert "no memory bug was seen, and it fails without tensorsan too" in run.stderr


@pytest.mark.parametrize("command", [(), ("no-such-program",)])
def test_a_command_that_cannot_run_is_bad_usage(tmp_path, command):
    assert hunt(tmp_path, *command).status == 2
    assert not (tmp_path / "tensorsan-out").exists()


def test_an_interrupted_hunt_ends_the_programs_children(tmp_path):
    command = [PROGRAM, "hunt", "--", "sh", "-c", "sleep 600 & echo $!; wait"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        child = int(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
    assert not Path(f"/proc/{child}").exists()
    assert Run(process.returncode, "", "", tmp_path / "tensorsan-out").report["interrupted"]


def test_the_time_limit_stops_a_program_that_never_ends(tmp_path):
    code = "import numpy as np\nwhile True: np.from_dlpack(np.ones(4))"
    run = hunt(tmp_path, "python", "-c", code, options=("--time", "1s"))
    run.assert_clean()
    assert "stopped before its first run had ended" in run.stdout


def test_the_plugin_blames_the_right_tests_and_goes_on(tmp_path):
    # The folder is outside the suite's, and is a word of its own.
    (tmp_path / "suite").mkdir()
    done, failures = run_suite(
        tmp_path / "suite", "--tensorsan", "--tensorsan-out", tmp_path / "a b"
    )
    assert done.returncode == 1
    assert set(failures) == {"test_dangles", "test_fails", "test_crashes", "test_leaks"}, (
        done.stdout
    )
    assert "use-after-free" in failures["test_dangles"]
    assert f"freed at {tmp_path}/suite/suite.py:16" in failures["test_dangles"]
    assert "null pointer" in failures["test_crashes"]
    assert "tensorsan" not in failures["test_fails"]
    assert "captured words" in done.stdout
    assert "4 failed, 3 passed, 1 skipped" in done.stdout


def test_the_plugin_does_nothing_unless_it_is_asked(tmp_path):
    done, failures = run_suite(tmp_path, "-k", "passes or dangles")
    assert (done.returncode, failures) == (0, {})
    assert not (tmp_path / "tensorsan-out").exists()
