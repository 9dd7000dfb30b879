"""Planted faults that need a crowd, a size or a history, or touch only the library's own heap."""

import pytest

from driver import tensorsan, write_program

# Each with the scenario that meets it soonest, and the checks that may catch it.
FAULTS = {
    "import_overruns_own_block": ("sharing", "heap-overrun"),
    "deleter_writes_freed_struct": ("sharing", "written-after-free"),
    "crowded_export_borrows": ("crowds", ("dangling-view", "guard-page", "used-after-deleter")),
    "large_copy_loses_tail": ("bulk", "wrong-values"),
    "thousandth_import_leaks": ("sharing", "deleter-never-called"),
    "copy_ignored_with_device": ("sharing", "copy-ignored"),
    "device_argument_released": ("sharing", "references-drift"),
    "major_version_echoed": ("sharing", "rule-20"),
    "read_only_taken_for_copy": ("sharing", "copied-flag"),
}


def check(folder, fault, *more, programs=2000):
    arguments = ("check", "planted", "--seed", 1, "--jobs", 1, "--programs", programs, *more)
    return tensorsan(folder, *arguments, fault=fault)


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_and_its_twin_is_clean(tmp_path, fault):
    scenario, checks = FAULTS[fault]
    done = check(tmp_path, fault, "--fail-fast", "--scenario", scenario)
    assert done.status == 1, done.stdout + done.stderr
    finding = done.findings[0]
    assert finding["signature"].startswith(checks)
    replay = ("replay", done.reproducer(finding), "--attempts", 1)
    assert tensorsan(tmp_path, *replay, fault=fault).status == 1
    assert tensorsan(tmp_path, *replay).status == 0


def test_a_log_that_fills_is_no_leak(tmp_path):
    check(tmp_path, "keeps_bounded_log", programs=300).assert_clean()


@pytest.mark.parametrize("point", [1, 2, 3])
def test_a_collection_that_needs_an_unseen_lock_is_no_deadlock(tmp_path, point):
    steps = ("t0 = create native", "t1 = share t0 to=planted", "cycle t1")
    program = write_program(
        tmp_path, "with planted", *steps, f"t2 = share t0 to=planted gc={point}"
    )
    done = tensorsan(tmp_path, "replay", program, "--attempts", 1, fault="has_hidden_lock")
    assert done.status == 0, done.stdout


def test_a_leak_fails_only_the_rules_on_letting_go(tmp_path):
    done = check(tmp_path, "deleter_leaks_struct", programs=1)
    assert done.status == 1
    failed = {rule["rule"] for rule in done.report["rules"] if rule["verdict"] == "fail"}
    assert 4 in failed
    assert not failed & {1, 31, 39}


def test_a_leak_names_where_its_block_was_made(tmp_path):
    steps = ("with planted", "t0 = create native", "t1 = share t0 to=planted", "t2 = export t1")
    replay = ("replay", write_program(tmp_path, *steps), "--attempts", 1, "--out", "tensorsan-out")
    (finding,) = tensorsan(tmp_path, *replay, fault="deleter_leaks_struct").findings
    (place,) = finding["places"]
    assert "export.cpp" in place["stack"][0]["source"]
