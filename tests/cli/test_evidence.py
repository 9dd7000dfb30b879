"""Exit status 0 needs each named thing to have been exercised, and every form says the same."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from driver import ROOT, tensorsan
from planted_behaviour import (
    FORMS,
    QUICK,
    assert_every_form_says,
    finish,
    gaps_of,
    gate,
    plant,
    reproducer,
    run,
    start,
)

# With no cache to put them in, the C++ runtimes are skipped.
NO_COMPILING = {"TENSORSAN_CACHE": "/dev/null/cache"}


def read_until(process, words):
    assert any(words in line for line in process.stdout), f"it never printed {words}"


def test_a_correct_library_passes_and_skips_reach_every_form(tmp_path):
    plant(tmp_path, "good", "only_consumes")
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/old.hunt").write_text("{}")
    done = gate(tmp_path, "--check", "good", "--check", "only_consumes", "--reproducers", "kept")
    assert_every_form_says(done, 0, "a hunt is repeated with")


@pytest.mark.parametrize(
    ("library", "check"),
    [
        ("kills_itself", "killed"),
        ("stops_itself", "stopped"),
        ("closes_descriptors", "closed-descriptors"),
        ("dies_behind_a_child", "exit"),
        ("waits_for_a_lock", "deadlock"),
    ],
)
def test_a_worker_that_is_lost_to_a_program_is_a_finding(tmp_path, library, check):
    # In a search, which must find the program among a batch.
    plant(tmp_path, library)
    arguments = ("run", "sharing", *QUICK, "--programs", 3000, "--fail-fast", "--with", library)
    done = run(tmp_path, *arguments, variables=bare_python(tmp_path))
    assert_every_form_says(done, 1)
    assert done.findings[0]["signature"].startswith(f"{check} [")
    assert library in done.findings[0]["libraries"]


def bare_python(folder):
    """The variables for an interpreter without PyTorch and NumPy, which starts at once."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    return {**NO_COMPILING, "TENSORSAN_PYTHON": str(folder / "venv/bin/python")}


def test_a_reproducer_that_kills_its_worker_fails_the_gate(tmp_path):
    kept = reproducer(tmp_path, "kills_itself")
    done = gate(tmp_path, "--scenario", "native", "--reproducers", kept)
    assert_every_form_says(done, 1, "each time that it ran these steps")


def test_a_hang_that_outlasts_the_search_is_not_dropped(tmp_path):
    plant(tmp_path, "polls_for_ever")
    arguments = ("--with", "polls_for_ever", "--fail-fast", "--time", 1, "--call-timeout", 2)
    done = run(tmp_path, "run", "sharing", *QUICK, *arguments, variables=bare_python(tmp_path))
    assert_every_form_says(done, 1)
    assert "raise --call-timeout" in done.stdout
    assert done.findings[0]["kind"] == "deadlock"


@pytest.mark.parametrize(
    ("library", "cause"),
    [("refuses_all_but_one_shape", "broken build"), ("cannot_export", "a slip in a refactoring")],
)
def test_a_library_that_refuses_nearly_everything_does_not_pass(tmp_path, library, cause):
    plant(tmp_path, library)
    done = gate(tmp_path, "--check", library)
    assert_every_form_says(done, 2, cause)
    assert gaps_of(done) == [("not-exercised", library)]
    assert tensorsan(tmp_path, "report", done.out, "--out", "merged").status == 2


def test_a_fuzzer_does_not_pass_on_the_one_tensor_that_a_library_takes(tmp_path):
    library = "refuses_all_but_one_shape"
    plant(tmp_path, library)
    done = run(tmp_path, "fuzz", "dlpack", *QUICK, "--programs", 100, "--target", library)
    assert (done.status, gaps_of(done)) == (2, [("not-exercised", library)])


@pytest.mark.skipif("TENSORSAN_ALL_FAULTS" not in os.environ, reason="set TENSORSAN_ALL_FAULTS=1")
def test_a_library_too_slow_for_any_search_does_not_pass(tmp_path):
    plant(tmp_path, "every_call_sleeps")
    arguments = ("run", "sharing", *QUICK, "--time", 1, "--with", "every_call_sleeps")
    done = run(tmp_path, *arguments, variables=bare_python(tmp_path))
    assert_every_form_says(done, 2, "the search ran only")


def test_a_library_that_no_scenario_uses_does_not_pass(tmp_path):
    done = run(tmp_path, "run", "native", *QUICK, "--programs", 16, "--with", "planted")
    assert (done.status, gaps_of(done)) == (2, [("not-exercised", "planted")])


def test_one_missing_library_does_not_keep_the_next_from_being_checked(tmp_path):
    done = gate(tmp_path, "--check", "no_such_module", "--check", "planted")
    assert_every_form_says(done, 2, "No module named")
    assert gaps_of(done) == [("bad-input", "check no_such_module")]
    assert done.report["operations"]["planted:import.dlpack"]["worked"] > 0


@pytest.mark.parametrize("command", [("gate",), ("fuzz", "gemm")], ids=" ".join)
def test_installed_libraries_that_do_not_load_are_no_skip(tmp_path, command):
    for package in ("numpy", "torch"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('undefined symbol: xyz')")
    variables = {**NO_COMPILING, "PATH": "/usr/bin:/bin"}
    done = run(tmp_path, *command, *QUICK, "--programs", 16, variables=variables)
    assert_every_form_says(done, 2, "undefined symbol: xyz")
    assert {("not-loaded", "numpy"), ("not-loaded", "torch")} <= set(gaps_of(done))


def test_the_search_gets_its_programs_when_the_rules_have_used_up_the_time(tmp_path):
    # Its thread makes each new worker import it again, which takes longer than the whole search.
    (tmp_path / "slow_to_load.py").write_text(
        "import threading, time\nfrom planted import from_dlpack\n"
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()\ntime.sleep(0.4)\n"
    )
    done = run(tmp_path, "check", "slow_to_load", *QUICK, "--time", "0.1s", "--scenario", "sharing")
    done.assert_clean()
    ran = done.report["stats"]["programs"]
    rules_and_one = run(tmp_path, "check", "planted", *QUICK, "--programs", 1).report
    assert ran >= rules_and_one["stats"]["programs"] + 63


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_gate_that_is_cut_short_does_not_pass(tmp_path, sent):
    plant(tmp_path, "good")
    assert gate(tmp_path, "--scenario", "native").status == 0
    process = start(tmp_path, "gate", *QUICK, "--time", "1h", "--check=planted", "--check=good")
    read_until(process, "sanitizer: none")
    process.send_signal(sent)
    done = finish(tmp_path, process)
    if sent == signal.SIGKILL:
        assert all("has not finished" in (done.out / form).read_text() for form in FORMS)
    else:
        assert_every_form_says(done, 2, "interrupted before it began")
        assert {("cut-short", "check planted"), ("cut-short", "check good")} <= set(gaps_of(done))


def test_ctrl_c_ends_a_search_that_has_run_without_failing_it(tmp_path):
    process = start(tmp_path, "soak", *QUICK, "--scenario", "native", "--time", "3m")
    read_until(process, "== run")
    read_until(process, "== run")
    process.send_signal(signal.SIGINT)
    assert_every_form_says(finish(tmp_path, process), 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tensorsan.toml", "tiem = 1"),
        ("tensorsan.toml", "python = 'missing/python'"),
        ("tensorsan-baseline.json", "{"),
    ],
)
def test_an_old_report_does_not_outlive_a_run_that_could_not_start(tmp_path, name, content):
    passed = gate(tmp_path, "--scenario", "native").report
    (tmp_path / name).write_text(content)
    done = gate(tmp_path, "--scenario", "native")
    assert (done.status, gaps_of(done)) == (2, [("bad-input", "")])
    assert all("INCOMPLETE" in (done.out / form).read_text() for form in FORMS)
    assert json.loads((done.out / "previous-report.json").read_text()) == passed


def test_a_spent_soak_does_not_pass_again_and_can_be_extended(tmp_path):
    arguments = ("soak", *QUICK, "--scenario", "native", "--check", "planted", "--time")
    first = run(tmp_path, *arguments, "0.1s")
    assert first.status == 0
    assert set(first.report["soak"]["parts"]) == {"run", "check planted"}
    steps, seconds = first.report["stats"]["steps"], first.report["stats"]["seconds"]
    again = run(tmp_path, *arguments, "0.1s")
    assert_every_form_says(again, 2, "give a longer")
    assert again.report["stats"]["steps"] == steps
    assert_every_form_says(run(tmp_path, *arguments, seconds + 0.1), 0)


@pytest.mark.parametrize(
    ("library", "options", "comments", "status"),
    [
        ("good", "copy=yes", (), 0),
        ("refuses_copies", "copy=yes", (), 0),
        ("refuses_all_but_one_shape", "", (), 2),
        ("refuses_all_but_one_shape", "copy=yes", (), 2),
        ("refuses_all_but_one_shape", "", ("# refusal expected",), 0),
        ("good", "via=frombuffer", ("# guard-page [good:import.frombuffer] []",), 2),
    ],
)
def test_a_reproducer_passes_only_if_its_steps_run(tmp_path, library, options, comments, status):
    kept = reproducer(tmp_path, library, "# failed 10 times of 10", *comments, options=options)
    done = gate(tmp_path, "--scenario", "native", "--reproducers", kept)
    assert_every_form_says(done, status, *(["step 2 does not run"] if status else []))
    assert tensorsan(tmp_path, "replay", kept).status == status


def test_a_named_folder_without_reproducers_does_not_pass(tmp_path):
    (tmp_path / "kept").mkdir()
    done = gate(tmp_path, "--scenario", "native", "--reproducers", "kept")
    assert (done.status, gaps_of(done)) == (2, [("not-replayed", "kept")])


def test_a_flaky_reproducer_with_no_stored_rate_fails(tmp_path):
    kept = reproducer(tmp_path, "crashes_in_one_call_of_five")
    for _ in range(3):
        assert gate(tmp_path, "--scenario", "native", "--reproducers", kept).status == 1


@pytest.mark.parametrize(("rate", "status"), [("10 times of 10", 0), ("1 times of 10", 1)])
def test_a_reproducer_is_tried_as_often_as_its_stored_rate_needs(tmp_path, rate, status):
    kept = reproducer(tmp_path, "crashes_in_the_60th_process", f"# failed {rate}")
    done = gate(tmp_path, "--scenario", "native", "--reproducers", kept)
    assert done.status == status, done.stdout + done.stderr
    for finding in done.findings:
        stored = f"# failed {finding['reproduced']} times of {finding['attempts']}\n"
        assert stored in done.reproducer(finding).read_text()


def test_a_failed_compile_is_tried_again_by_the_next_run(tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text(
        '#!/bin/sh\necho >> tries\n[ -e works ] && for last; do :; done && : >"$last"'
    )
    compiler.chmod(0o755)
    script = (
        "from tensorsan._bridges import *\n"
        "BridgeBuilder('./compiler', print)._build('x', ['./compiler'], Path('cache/x.so'))"
    )

    def build(run_name):
        variables = {"PYTHONPATH": ROOT / "harness/python", "TENSORSAN_RUN": run_name}
        command = [sys.executable, "-B", "-c", script]
        status = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True
        ).returncode
        return status, len((tmp_path / "tries").read_text())

    assert build("first") == (1, 1)
    (tmp_path / "works").touch()
    assert build("first") == (1, 1)
    assert build("second") == (0, 2)


def test_a_finding_is_printed_when_nothing_can_be_written(tmp_path):
    """A test cannot fill a disk, so a folder takes the file's name instead."""
    out = tmp_path / "tensorsan-out"
    arguments = ("check", "planted", *QUICK, "--programs", 16, "--fail-fast")
    (finding,) = tensorsan(tmp_path, *arguments, fault="null_deleter_called").findings
    shutil.rmtree(out / "findings")
    (out / finding["reproducer"]).mkdir(parents=True)
    done = tensorsan(tmp_path, *arguments, fault="null_deleter_called")
    assert done.status == 1
    assert f"[{finding['id']}]" in done.stdout
    assert "\ntensorsan 1\nwith planted\n" in done.stdout
    assert done.report["verdict"]["result"] != "passed"
