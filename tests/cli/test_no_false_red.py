"""A slow library or an unusual way of starting tensorsan is no failure."""

import os
import sys

import pytest

from driver import tensorsan
from planted_behaviour import QUICK, assert_every_form_says, gate, plant, reproducer, run

SETTINGS = "scenario = ['native']\nprograms = 16\nsanitizer = 'none'\njobs = 1\n"


@pytest.mark.parametrize(
    "library", ["first_call_sleeps", "first_call_computes", "first_call_waits_for_a_compiler"]
)
def test_a_slow_first_call_is_no_hang(tmp_path, library):
    plant(tmp_path, library)
    done = run(tmp_path, "check", library, *QUICK, "--time", "0.1s", "--scenario", "sharing")
    done.assert_clean()
    assert not any("cut short" in rule["detail"] for rule in done.report["rules"])


def test_a_slow_first_call_does_not_hide_a_leak(tmp_path):
    kept = reproducer(tmp_path, "first_call_waits_for_a_compiler", options="")
    arguments = ("replay", kept, "--attempts", 1, "--out", "tensorsan-out")
    done = tensorsan(tmp_path, *arguments, fault="import_never_deletes")
    assert [finding["kind"] for finding in done.findings] == ["leak"]


def test_the_same_call_is_a_hang_past_the_timeout(tmp_path):
    kept = reproducer(tmp_path, "first_call_sleeps")
    done = tensorsan(tmp_path, "replay", kept, "--attempts", 1, "--call-timeout", "0.5s")
    assert (done.status, "deadlock" in done.stdout) == (1, True)


@pytest.mark.parametrize("closed", [(0,), (1,), (1, 2), (0, 1, 2)])
def test_closed_standard_streams(tmp_path, closed):
    (tmp_path / "tensorsan.toml").write_text(SETTINGS)
    done = gate(tmp_path, "--check=planted", preexec_fn=lambda: list(map(os.close, closed)))
    done.assert_clean()


@pytest.mark.parametrize(
    "variables",
    [
        {"PYTHONSAFEPATH": "1"},
        {"PYTHONWARNINGS": "error", "PYTHONDEVMODE": "1"},
        {"PYTHONVERBOSE": "1", "PYTHONOPTIMIZE": "2", "PYTHONIOENCODING": "ascii", "LC_ALL": "C"},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_pythons_own_variables(tmp_path, variables):
    plant(tmp_path, "good")
    (tmp_path / "tensorsan.toml").write_text("check = ['good']  # naïve", encoding="utf-8")
    assert_every_form_says(gate(tmp_path, variables=variables), 0)


def test_a_python_that_warns_and_needs_a_library_path(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        "#!/bin/sh\n"
        'case "$LD_LIBRARY_PATH" in */needed*) ;; *) echo libpython not found; exit 1;; esac\n'
        "echo 'warning: this module is deprecated'; echo '{\"and\": 1}' >&2\n"
        f'exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    (tmp_path / "tensorsan.toml").write_text(SETTINGS)
    variables = {"TENSORSAN_PYTHON": str(python)}
    assert "libpython not found" in run(tmp_path, "gate", variables=variables).stderr
    variables["LD_LIBRARY_PATH"] = str(tmp_path / "needed")
    run(tmp_path, "gate", variables=variables).assert_clean()
