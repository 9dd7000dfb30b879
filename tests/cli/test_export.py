"""Exported scripts fail without tensorsan where the fault is, and pass where it is not."""

import os
import re
import signal
import subprocess
import sys

import pytest

from driver import BUILD, LIBRARIES, ROOT, environment, planted_faults, tensorsan, write_program

pytest.importorskip("numpy", reason="exported scripts use NumPy")

CRASH = -signal.SIGSEGV
IMPORTED = "t0 = create native shape=2x3; t1 = share t0 to=planted"
# A program for each kind of check.
PLANTED = {
    "import_deletes_early": f"{IMPORTED}; drop t0",
    "import_never_deletes": IMPORTED,
    "deleter_leaks_struct": IMPORTED,
    "type_refcount_leak": IMPORTED,
    "deleter_without_gil": f"{IMPORTED}; t2 = share t1 to=native; drop t1; drop t2 how=nogil",
    "destructor_clears_exception": f"{IMPORTED}; t2 = export t1; drop t2 how=raising",
    "copied_flag_missing": f"{IMPORTED}; t2 = export t1 copy=yes",
    "deleter_after_shutdown": f"{IMPORTED}; t2 = share t1 to=native; exit",
    "read_only_lost_on_import": "t0 = create native readonly=yes; t1 = share t0 to=planted",
    "null_strides_column_major": (
        "t0 = create native shape=2x3; t1 = craft t0 quirk=null-strides; t2 = share t1 to=planted"
    ),
    "exchange_allocator_silent": f"{IMPORTED}; probe t1 to=native rule=76",
    "exchange_import_leaks": f"{IMPORTED}; probe t1 to=native rule=80",
    "byte_offset_ignored": (
        "t0 = create native shape=3x3; t1 = flip t0; t2 = diagonal t1; "
        "t3 = craft t2 quirk=byte-offset; t4 = share t3 to=planted"
    ),
    "capsule_name_freed": IMPORTED,
    "producer_error_replaced": "t0 = create native; probe t0 to=planted rule=58",
    "stride_in_32_bits": "t0 = forge planted shape=2 strides=2147483648",
    "extent_in_32_bits": "t0 = forge planted shape=4294967296 strides=0",
}
# Wraps the example library, and plants one fault in it.
C_LIBRARY = """
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <tensorsan/library.h>
static TensorsanLibrary inner, outer;
static int has(const char* fault) { return !strcmp(getenv("PLANTED_FAULT"), fault); }
static void* from_dlpack(DLManagedTensorVersioned* managed) {
  if (has("offset_ignored")) managed->dl_tensor.byte_offset = 0;
  if (has("never_deletes")) managed->deleter = 0;
  return inner.from_dlpack(managed);
}
const TensorsanLibrary* tensorsan_library() {
  void* entry = dlsym(dlopen(INNER, RTLD_NOW), "tensorsan_library");
  outer = inner = *((decltype(&tensorsan_library))entry)();
  outer.name = "wrapped";
  outer.from_dlpack = from_dlpack;
  return &outer;
}
"""


def export(folder, program, *more, fault=""):
    done = tensorsan(folder, "export", program, "--attempts", 1, *more, fault=fault)
    assert done.status == 0, done.stdout + done.stderr
    return done.stdout


def statuses(folder, faults, name="program_repro.md"):
    """Follows the report's own instructions, with and without the fault."""
    *build, run = re.search(r"```sh\n(.*?)\n```", (folder / name).read_text(), re.S)[1].split("\n")
    for line in build:
        compiler = f"{compiler_path()} -isystem {BUILD}/lib/tensorsan/include"
        subprocess.run(line.replace("c++", compiler, 1), shell=True, cwd=folder, check=True)
    run = "exec env " + run.replace("python ", f"{sys.executable} ")
    return [
        subprocess.run(run, shell=True, cwd=folder, env=environment(fault)).returncode
        for fault in faults
    ]


def compiler_path():
    return re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[
        1
    ]


@pytest.mark.parametrize("fault", PLANTED)
def test_script_shows_a_planted_fault_and_passes_on_its_twin(tmp_path, fault):
    program = write_program(tmp_path, "with planted", *PLANTED[fault].split("; "))
    assert "\nConfirmed: " in export(tmp_path, program, fault=fault)
    assert statuses(tmp_path, [""]) == [0]
    assert "tensorsan" not in (tmp_path / "program_repro.py").read_text()


@pytest.mark.parametrize(
    ("name", "expected", "actual"),
    [
        ("torch-resize-after-export", "Memory stays valid", "BUG: element 0"),
        ("torch-pack-hook-raises", "The calls work, or raise", "Segmentation fault"),
        ("torch-negative-bit-export", "The values, the shape and the type", "BUG: element 0"),
    ],
)
def test_pinned_finding_is_confirmed_by_a_short_script(tmp_path, name, expected, actual):
    if not pytest.importorskip("torch").__version__.startswith("2.14."):
        pytest.skip("the expected bugs are PyTorch 2.14's")
    output = export(tmp_path, ROOT / "repro" / name / "program.tsn", "--out", tmp_path)
    assert "\nConfirmed: " in output
    script = (tmp_path / "program_repro.py").read_text()
    assert len(script.splitlines()) < 80
    report = (tmp_path / "program_repro.md").read_text()
    sections = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", report, re.M | re.S))
    assert script in sections["To reproduce"]
    assert expected in sections["Expected"]
    assert actual in sections["Actual"]
    assert "1 times of 1" in sections["Rate"]
    assert "- torch 2.14." in sections["Versions"]


@pytest.mark.parametrize(
    ("name", "faulty", "harmless"),
    [
        ("numpy-struct-loses-byte-order", "np.asarray(WithStruct(t0))", "t0"),
        ("numpy-struct-widens-text", "'__array_struct__'", "'__array_interface__'"),
    ],
)
def test_script_for_a_wrong_type_passes_without_the_faulty_call(tmp_path, name, faulty, harmless):
    assert "\nConfirmed: " in export(tmp_path, name)
    (script,) = tmp_path.glob("*_repro.py")
    script.write_text(script.read_text().replace(faulty, harmless))
    assert statuses(tmp_path, [""], script.with_suffix(".md").name) == [0]


@pytest.mark.skipif("TENSORSAN_ALL_FAULTS" not in os.environ, reason="set TENSORSAN_ALL_FAULTS=1")
@pytest.mark.parametrize("search", ["run", "check torch", "fuzz dlpack --target torch"])
def test_every_single_threaded_pinned_finding_is_confirmed(tmp_path, search):
    done = tensorsan(tmp_path, *search.split(), "--seed", 1, "--programs", 30000)
    programs = [done.reproducer(finding) for finding in done.findings]
    programs = [program for program in programs if " on=" not in program.read_text()]
    assert programs != []
    assert [each for each in programs if "\nConfirmed: " not in export(tmp_path, each)] == []


@pytest.mark.skipif("TENSORSAN_ALL_FAULTS" not in os.environ, reason="set TENSORSAN_ALL_FAULTS=1")
@pytest.mark.parametrize("fault", planted_faults())
def test_script_for_any_planted_fault_passes_on_its_twin(tmp_path, fault):
    search = ("check", "planted", "--seed", 2, "--programs", 20000, "--fail-fast")
    done = tensorsan(tmp_path, *search, fault=fault)
    if not done.findings:
        pytest.skip("this fault is only a note")
    program = done.reproducer(done.findings[0])
    export(tmp_path, program, "--out", tmp_path, fault=fault)
    assert statuses(tmp_path, [""], program.stem + "_repro.md") == [0]


def test_adapter_file_goes_into_the_script(tmp_path):
    source = (ROOT / "examples/adapter/producer_only.py").read_text()
    adapter = tmp_path / "program.py"
    adapter.write_text(source.replace("return array.tolist()", "return array.T.tolist()"))
    steps = ("with program.py", "t0 = create producer_only shape=2x2", "read t0")
    assert "\nConfirmed: " in export(tmp_path, write_program(tmp_path, *steps))
    adapter.unlink()
    assert statuses(tmp_path, [""]) == [10]


@pytest.mark.parametrize(
    ("fault", "step"),
    [("offset_ignored", "t0 = forge wrapped shape=3 byte_offset=4"), ("never_deletes", "")],
)
def test_c_library_is_exported_as_cpp(tmp_path, fault, step):
    (tmp_path / "wrapped.cpp").write_text(C_LIBRARY)
    flags = [f"-I{ROOT}/include", f"-I{BUILD}/lib/tensorsan/include", "-shared", "-fPIC"]
    flags += [f'-DINNER="{LIBRARIES}/libexample_library.so"', "wrapped.cpp", "-o", "wrapped.so"]
    subprocess.run([compiler_path(), *flags], cwd=tmp_path, check=True)
    steps = [step] if step else ["t0 = create native", "t1 = flip t0", "t2 = share t1 to=wrapped"]
    program = write_program(tmp_path, "with ./wrapped.so", *steps)
    assert "\nConfirmed: " in export(tmp_path, program, fault=fault)
    assert statuses(tmp_path, [fault, ""]) == [10, 0]


def export_with_adapter(folder, source, *steps):
    """The script, which must show the fault once the adapter's file is gone."""
    (folder / "adapter.py").write_text(source)
    program = write_program(folder, "with adapter.py", *steps)
    assert "\nConfirmed: " in export(folder, program, "--sanitizer", "none")
    (folder / "adapter.py").unlink()
    assert statuses(folder, [""]) == [10]
    return (folder / "program_repro.py").read_text()


def test_adapter_that_builds_on_ours_is_inlined(tmp_path):
    source = """
import numpy as xp
import tensorsan
xp.seterr(over="raise")
class Mine(tensorsan.ModuleAdapter):
    def __init__(self):
        super().__init__(xp)
        self.name = "mine"
    def diagonal(self, array, first, second):
        return super().diagonal(self.flip(array, first), first, second)
"""
    script = export_with_adapter(tmp_path, source, "t0 = create mine shape=2x2", "t1 = diagonal t0")
    assert "t1 = np.diagonal(np.flip(t0, axis=0), 0, 0, 1)" in script
    assert 'xp.seterr(over="raise")' in script
    assert "class " not in script


def test_fault_that_needs_repeats_and_the_adapters_state_is_exported(tmp_path):
    source = """
from tensorsan.adapters.numpy_adapter import NumpyAdapter
class Tiring(NumpyAdapter):
    copies: int = 0
    def __init__(self) -> None:
        super().__init__()
        self.name = "tiring"
    def copy(self, array):
        self.copies += 1
        return array + (self.copies > 150)
"""
    steps = ("repeat 200", "t0 = create tiring", "t1 = copy t0")
    script = export_with_adapter(tmp_path, source, *steps)
    assert "for _ in range(200):" in script
    assert "tensorsan" not in script


@pytest.mark.parametrize(
    ("rule", "methods"),
    [
        (47, "offers = (); from_dlpack = lambda *_: [2, 1, 4, 3]; read = lambda _, array: array"),
        (55, "import_beside = lambda _, array, source: array * 0"),
    ],
)
def test_broken_rule_is_exported(tmp_path, rule, methods):
    source = f"""
import numpy as np
from tensorsan import Adapter
class Mine(Adapter):
    name = "mine"
    def from_dlpack(self, source, copy):
        return np.from_dlpack(source)
    {methods}
"""
    export_with_adapter(tmp_path, source, "t0 = create native", f"probe t0 to=mine rule={rule}")


def test_every_kind_of_step_on_numpy_gives_a_script_that_runs(tmp_path):
    steps = """t0 = create numpy shape=4x6; t1 = slice t0 axis=1 start=1 step=2; t2 = index t1 at=1
        t3 = transpose t0; t4 = broadcast t2; t5 = reshape t3 rows=2; t6 = readonly t5; write t6
        t7 = reinterpret t0 dtype=int32; t8 = convert t1 dtype=complex64; t9 = imag t8
        t10 = compute t9; write t1 to=last; read t4; read t4 as=text; t11 = export t1 copy=yes
        t12 = import t11 to=native; t13 = flip t12; write t13; t14 = share t13 to=numpy
        t15 = share t0 to=native via=buffer request=c; t16 = share t0 to=memoryview via=buffer
        read t16; t17 = share t0 to=numpy via=frombuffer dtype=int16 offset=2
        t18 = forge numpy shape=2x2 strides=-2,1 byte_offset=4; t19 = callback; drop t2 in=t19
        finalize t10 t19; drop t10; t20 = keep t3 by=finalizer; cycle t3; collect; t21 = recall t20
        drop t12 how=thread; drop t13 how=nogil; drop t15 how=raising; fork
        t22 = create native readonly=yes; t23 = share t22 to=planted"""
    program = write_program(tmp_path, "with planted", *re.split(r"; |\n +", steps))
    output = export(tmp_path, program, "--sanitizer", "none", fault="read_only_lost_on_import")
    assert "\nConfirmed: " in output
    twin = subprocess.run(
        [sys.executable, "program_repro.py"], cwd=tmp_path, env=environment(), capture_output=True
    )
    assert (twin.returncode, twin.stdout, twin.stderr) == (0, b"", b"")


def test_script_that_shows_nothing_is_not_confirmed(tmp_path):
    # This library goes wrong only in tensorsan's worker.
    (tmp_path / "shy.py").write_text(
        "import os, sys\n"
        "os.environ['PLANTED_FAULT'] = 'import_never_deletes' * ('tensorsan' in sys.modules)\n"
        "from planted import from_dlpack\n"
    )
    program = write_program(tmp_path, "with shy", "t0 = create native", "t1 = share t0 to=shy")
    assert "\nNot confirmed: " in export(tmp_path, program)
    assert "**Not confirmed: " in (tmp_path / "program_repro.md").read_text()


def test_finding_that_no_script_can_show_still_gets_a_report(tmp_path):
    steps = ("with planted", *IMPORTED.split("; "), *["read t1"] * 100)
    output = export(tmp_path, write_program(tmp_path, *steps), fault="import_never_deletes")
    assert "No standalone script was written: it is too long" in output
    assert "t1 = share t0 to=planted" in (tmp_path / "program_repro.md").read_text()
    assert not (tmp_path / "program_repro.py").exists()


def test_program_that_does_not_fail_exits_2(tmp_path):
    done = tensorsan(tmp_path, "export", write_program(tmp_path, "t0 = create native"))
    assert done.status == 2
    assert "nothing to export" in done.stderr
    assert list(tmp_path.glob("*_repro*")) == []


@pytest.mark.parametrize(
    ("fault", "arguments", "statuses_expected"),
    [
        ("loads_whole_vector", "", [CRASH, 0]),
        ("clears_padding", "n=2 pad_c=1", [10, 0]),
    ],
)
def test_blas_finding_is_exported_as_cpp(tmp_path, fault, arguments, statuses_expected):
    steps = (f"blas {LIBRARIES}/libplanted_blas.so", f"multiply blas {arguments}")
    assert "\nConfirmed: " in export(tmp_path, write_program(tmp_path, *steps), fault=fault)
    assert statuses(tmp_path, [fault, ""]) == statuses_expected
