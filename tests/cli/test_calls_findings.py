"""Which failures of `fuzz calls` are one finding, and which are none. The faults are planted."""

import shutil

import pytest

from driver import ROOT, tensorsan

# Each function in WRONG takes its argument for native numbers, whatever its byte order.
LIBRARY = """
import os
import numpy

def _native(x, name):
    order = x.dtype.newbyteorder("=")
    return x.view(order) if name in os.environ["WRONG"].split() else x.astype(order)

def first(x): return _native(x, "first")[:1].copy()
def last(x): return _native(x, "last")[-1:].copy()
def middle(x): return _native(x, "middle")[1:-1].copy()
def backwards(x): return _native(x, "backwards")[::-1].copy()

def byte_sum(x): return sum(i * byte for i, byte in enumerate(x.tobytes()[:16]))

def has_double_dtype(x): return x.dtype == numpy.float64

def first_if_finite(x):
    result = numpy.empty(1)
    if numpy.isfinite(x).all():
        result[0] = 1
    return result

def with_work_space(x):
    return {"values": _native(x, "").copy(), "work": numpy.empty(len(x))}
"""
CRASHES_ONCE = """
import mmap, os

with open({mark!r}, "a+b") as file:
    file.truncate(1)
    _has_crashed = mmap.mmap(file.fileno(), 1)

def count(x):
    if x.size != 3 and not _has_crashed[0]:
        _has_crashed[0] = 1
        os.abort()
    return x.size
"""
NAMES = ["first", "last", "middle", "backwards", "byte_sum", "with_work_space"]
NAMES += ["has_double_dtype", "first_if_finite"]


@pytest.fixture
def fuzz(tmp_path, monkeypatch):
    (tmp_path / "ends.py").write_text(LIBRARY)
    calls = [f"ends.{name}(numpy.arange(1.0, 7))" for name in NAMES]
    (tmp_path / "example.py").write_text("\n".join(["import ends, numpy", *calls]))

    def run(wrong, *options, programs=3200):
        monkeypatch.setenv("WRONG", wrong)
        common = ["--from", "example.py", "--seed", 1, "--jobs", 1, "--programs", programs]
        return tensorsan(tmp_path, "fuzz", "calls", "ends", *common, *options)

    return run


def test_reading_bytes_or_types_and_leaving_outputs_unset_are_no_bugs(fuzz):
    run = fuzz("")
    assert (run.status, run.findings) == (0, []), run.stdout
    assert [each["function"] for each in run.report["robustness"]] == ["ends.first_if_finite"]


def test_two_functions_with_one_mistake_stay_two_findings(fuzz):
    found = sorted(finding["function"] for finding in fuzz("first last").findings)
    assert found == ["ends.first", "ends.last"]


def test_an_accepted_group_excuses_only_the_functions_that_it_lists(fuzz, tmp_path):
    (group,) = fuzz("first last middle").findings
    assert sorted(group["functions"]) == ["ends.first", "ends.last", "ends.middle"]
    baseline = ["--baseline", "accepted.json"]
    assert tensorsan(tmp_path, "accept", "--id", group["id"], *baseline).status == 0
    assert fuzz("first last middle", *baseline).status == 0

    run = fuzz("first last middle backwards", *baseline)
    assert run.status == 1, run.stdout
    new = [finding["function"] for finding in run.findings if finding["id"] != group["id"]]
    assert new == ["ends.backwards"]


def test_a_crash_that_never_comes_back_is_unconfirmed_and_no_gap(tmp_path):
    (tmp_path / "once.py").write_text(CRASHES_ONCE.format(mark=str(tmp_path / "crashed")))
    (tmp_path / "example.py").write_text("import once, numpy; once.count(numpy.ones(3))")
    options = ["--from", "example.py", "--seed", 1, "--jobs", 1, "--programs", 200]
    run = tensorsan(tmp_path, "fuzz", "calls", "once", *options)
    assert run.status == 0, run.stdout + run.stderr
    assert [each["function"] for each in run.report["unconfirmed"]] == ["once.count"]


def test_a_search_that_reached_few_functions_does_not_pass(fuzz):
    run = fuzz("", programs=4)
    assert run.status == 2
    assert "were not replayed; give more --time" in run.stdout


def test_wrong_strides_have_one_id_whether_or_not_they_leave_the_array(tmp_path):
    shutil.copytree(ROOT / "examples/calls_python", tmp_path, dirs_exist_ok=True)
    ids = {}
    for seed in range(1, 30):
        options = ["--from", "test_rolling.py", "--seed", seed, "--jobs", 1, "--fail-fast"]
        (finding,) = tensorsan(tmp_path, "fuzz", "calls", "rolling", *options).findings
        ids[finding["kind"]] = finding["id"]
        if len(ids) == 2:
            break
    assert ids["wrong-value"] == ids["out-of-bounds"]


SCRATCH = """
import os
import numpy

_scratch, _calls = {}, {"last": numpy.zeros(1)}

def doubled(x):
    if not os.environ["PLANTED_FAULT"]:
        return x * 2
    return numpy.multiply(x, 2, out=_scratch.setdefault((x.shape, x.dtype), x.copy()))

def logged(x):
    _calls["last"] = x.copy()
    return _calls
"""


def test_a_result_that_a_later_call_overwrites_is_found_and_exported(tmp_path):
    (tmp_path / "scratch.py").write_text(SCRATCH)
    calls = [f"scratch.{name}(numpy.arange(3.0))" for name in ("doubled", "logged")]
    (tmp_path / "example.py").write_text("\n".join(["import numpy, scratch", *calls]))

    def overwritten(fault):
        options = ["--from", "example.py", "--seed", 1, "--jobs", 1, "--programs", 3000]
        run = tensorsan(tmp_path, "fuzz", "calls", "scratch", *options, fault=fault)
        return [each for each in run.findings if each["signature"].startswith("result-overwritten")]

    assert overwritten("") == []
    (finding,) = overwritten("shares_scratch")
    assert finding["function"] == "scratch.doubled"
    reproducer = tmp_path / "tensorsan-out" / finding["reproducer"]
    assert "Confirmed" in tensorsan(tmp_path, "export", reproducer, fault="shares_scratch").stdout
