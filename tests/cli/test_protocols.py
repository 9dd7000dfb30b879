"""The buffer protocol, Arrow and the array interface, against planted faults and their twins."""

import ast
import os
import re

import pytest

from driver import ROOT, tensorsan, write_program

PLANTED = ROOT / "tests/planted_protocols"


def faults_in(table):
    return dict(re.findall(r'^FAULT\((\w+), "([\w-]+)"', (PLANTED / table).read_text(), re.M))


# For each module, its faults and the check that must catch each.
FAULTS = {
    "planted_buffer": faults_in("buffer_faults.def"),
    "planted_arrow": faults_in("arrow_faults.def"),
    "planted_interface": ast.literal_eval(
        re.search(r"FAULTS = (\{.*?\})", (PLANTED / "planted_interface.py").read_text(), re.S)[1]
    ),
}
SAMPLE = {
    "planted_buffer": ["resize_ignores_exports", "contiguity_ignored", "released_early"],
    "planted_arrow": ["release_not_marked", "slice_keeps_null_count", "stream_error_ignored"],
    "planted_interface": ["no_reference_kept", "copy_true_shares"],
}
CHOSEN = FAULTS if "TENSORSAN_ALL_FAULTS" in os.environ else SAMPLE


def check(folder, library, *more, fault="", programs=200):
    options = ("--seed", 1, "--programs", programs, "--jobs", 1, "--sanitizer", "none")
    return tensorsan(folder, "check", library, *options, *more, fault=fault)


@pytest.mark.parametrize(("module", "fault"), [(m, f) for m in CHOSEN for f in CHOSEN[m]])
def test_planted_fault_is_caught_and_exported(tmp_path, module, fault):
    done = check(tmp_path, module, "--fail-fast", "--strict", fault=fault)
    assert done.status == 1, done.stdout + done.stderr
    (finding,) = done.findings
    assert finding["signature"].startswith(FAULTS[module][fault]), done.stdout
    assert finding["libraries"] == [module]
    reproducer = done.reproducer(finding)
    on_twin = tensorsan(tmp_path, "replay", reproducer, "--attempts", 1)
    if fault == "typestr_of_integers":
        # The faulty arrays claim a type that the twin lacks, so the steps cannot run there.
        assert (on_twin.status, "lacks the type" in on_twin.stdout) == (2, True)
    else:
        assert on_twin.status == 0, on_twin.stdout
    exported = tensorsan(tmp_path, "export", reproducer, "--attempts", 1, fault=fault)
    assert "\nConfirmed: " in exported.stdout, exported.stdout + exported.stderr


@pytest.mark.parametrize(
    ("module", "first", "passes"),
    [("planted_buffer", 101, 23), ("planted_arrow", 201, 25), ("planted_interface", 301, 15)],
)
def test_corrected_twin_is_clean(tmp_path, module, first, passes):
    done = check(tmp_path, module, programs=600)
    done.assert_clean()
    rules = done.report["rules"]
    assert rules[0]["rule"] == first
    assert sum(rule["verdict"] == "pass" for rule in rules) >= passes


def test_one_bug_is_one_failure_and_findings_come_first(tmp_path):
    done = check(tmp_path, "planted_buffer", fault="len_counts_elements", programs=16)
    (finding,) = done.findings
    (failed,) = (rule for rule in done.report["rules"] if rule["verdict"] == "fail")
    blocked = [rule for rule in done.report["rules"] if rule["verdict"] == "blocked"]
    assert failed["rule"] == 101
    assert {rule["detail"] for rule in blocked} == {f"blocked by {finding['id']}"}
    assert done.stdout.index("NEW ") < done.stdout.index(" 101  fail")
    assert "  pass  " not in done.stdout
    assert re.search(
        rf"^Rules of the buffer protocol: \d+ pass, 1 fail, {len(blocked)} bl", done.stdout, re.M
    )


@pytest.mark.parametrize(
    ("module", "fault", "site"),
    [
        ("planted_buffer", "contiguity_ignored", "export.buffer"),
        ("planted_buffer", "refusal_leaks", "import.buffer"),
        ("planted_buffer", "export_drops_strides", "export.buffer"),
    ],
)
def test_a_bug_with_many_forms_is_one_finding_at_its_own_site(tmp_path, module, fault, site):
    done = check(tmp_path, module, fault=fault, programs=64)
    (finding,) = done.findings
    assert f" [{module}:{site}] " in finding["signature"]


def test_a_released_struct_is_a_matter_of_robustness(tmp_path):
    done = check(tmp_path, "planted_arrow", fault="released_struct_read", programs=16)
    done.assert_clean()
    assert done.report["robustness"]
    assert [rule["rule"] for rule in done.report["rules"] if rule["verdict"] == "note"] == [224]


def test_the_whole_table_is_shown_on_request(tmp_path):
    assert " 217  pass  " in check(tmp_path, "planted_arrow", "--rules", programs=16).stdout


SIZED = """
import array

class Vector(array.array):
    def __new__(cls, size):
        return super().__new__(cls, "d", range(size))

def remove(*anything):
    open("was-called", "w")
"""


def test_a_submodule_and_a_constructor_of_sizes_are_found(tmp_path):
    (tmp_path / "mylib").mkdir()
    (tmp_path / "mylib/__init__.py").write_text("")
    (tmp_path / "mylib/core.py").write_text(SIZED)
    done = check(tmp_path, "mylib")
    done.assert_clean()
    assert done.report["operations"]["mylib:export.buffer"]["worked"] > 0
    assert done.report["operations"]["mylib:resize"]["refused"] > 0
    assert not (tmp_path / "was-called").exists()


def test_arrays_are_made_as_the_examples_make_them(tmp_path):
    (tmp_path / "mylib.py").write_text(
        "import planted_buffer as _native\n"
        "def resample(values, *, factor): return _native.Array(values * factor)\n"
    )
    (tmp_path / "example.py").write_text("import mylib\nmylib.resample([1.0, 2.0], factor=2)\n")
    refused = check(tmp_path, "mylib", fault="len_counts_elements")
    assert refused.status == 2
    assert "--from" in refused.stderr
    done = check(tmp_path, "mylib", "--from", "example.py", fault="len_counts_elements")
    (finding,) = done.findings
    assert finding["signature"].startswith("bad-buffer [mylib:export.buffer]")
    replay = ("replay", done.reproducer(finding), "--attempts", 1)
    assert tensorsan(tmp_path, *replay, fault="len_counts_elements").status == 1
    assert tensorsan(tmp_path, *replay).status == 0


def test_a_constructor_that_crashes_is_a_finding(tmp_path):
    (tmp_path / "mylib.py").write_text(
        "import os\ndef from_buffer(source):\n    memoryview(source)\n    os.abort()\n"
    )
    done = check(tmp_path, "mylib", "--fail-fast")
    assert done.findings[0]["signature"].startswith("abort [mylib:import.buffer]")


MATRICES = """
import numpy

class Fixed2x3(numpy.ndarray):
    def __new__(cls, rows):
        return numpy.resize(numpy.array(rows, "float32"), (2, 3)).view(cls)

class Columns(numpy.ndarray):
    def __new__(cls, values, shape):
        return numpy.array(values, "float32").reshape(shape[::-1]).T.view(cls)
"""


def test_a_constructor_that_means_something_else_raises_no_false_alarm(tmp_path):
    (tmp_path / "mylib.py").write_text(MATRICES)
    check(tmp_path, "mylib", programs=64).assert_clean()


def test_a_leak_in_every_array_names_the_library_and_blocks_no_rule(tmp_path):
    (tmp_path / "mylib.py").write_text(
        "import array, ctypes\n"
        "class Vector(array.array):\n"
        "    def __new__(cls, values):\n"
        "        ctypes.pythonapi.Py_IncRef(ctypes.py_object(cls))\n"
        "        return super().__new__(cls, 'f', values)\n"
    )
    done = check(tmp_path, "mylib", programs=16)
    (finding,) = done.findings
    assert finding["signature"] == "references-drift [mylib:create] []"
    assert not {"fail", "blocked"} & {rule["verdict"] for rule in done.report["rules"]}


JOINS_AT_EXIT = """
import ctypes
from tensorsan import Adapter

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
done, thread = ctypes.c_void_p(libc.malloc(64)), ctypes.c_void_p()
libc.sem_init(done, 0, 0)
libc.pthread_create(ctypes.byref(thread), None, libc.sem_wait, done)
libc["__cxa_atexit"](libc.pthread_join, thread, None)
libc["__cxa_atexit"](libc.sem_post, done, None)

class Pooled(Adapter):
    name, offers, flat, fork_safe = "pooled", ("buffer",), True, True
    def create(self, dtype, shape, data): return bytearray(data)
"""


def test_an_exit_handler_is_not_blamed_for_threads_that_our_fork_lost(tmp_path):
    (tmp_path / "pooled.py").write_text(JOINS_AT_EXIT)
    program = write_program(tmp_path, "with pooled.py", "t0 = create pooled dtype=uint8", "exit")
    done = tensorsan(tmp_path, "replay", program, "--attempts", 1, "--sanitizer", "none")
    assert done.status == 0, done.stdout + done.stderr


def test_a_class_that_crashes_on_any_argument_is_left_alone(tmp_path):
    (tmp_path / "mylib.py").write_text(
        "import os\nfrom planted import from_dlpack\n"
        "class Tensor:\n    def __init__(self, *anything, **more): os.abort()\n"
    )
    check(tmp_path, "mylib", programs=16).assert_clean()
