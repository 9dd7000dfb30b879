"""Reports show a finding as the lines of source code that do it."""

import html
import re
import subprocess
import sys

import pytest

from driver import LIBRARIES, ROOT, tensorsan, write_program

pytest.importorskip("numpy", reason="the adapters here use NumPy")

ADAPTER = """
import numpy as np
from tensorsan import Adapter, numbers_from

class Mine(Adapter):
    name = "mine"
    version = {version!r}
    dtypes = ("float32",)
    dependable = True

    def create(self, dtype, shape, data):
        return np.array(numbers_from(dtype, data), dtype).reshape(shape)

    def flip(self, array, axis):
        {flip}

    def from_dlpack(self, source, copy):
        raise ValueError({version!r})
"""
HOSTILE = "``` <b>bold</b> [link](x) @name coding: rot13\n# heading \\"


def replay(folder, flip, *more, version="1"):
    (folder / "mine.py").write_text(ADAPTER.format(flip=flip, version=version))
    steps = more or ("t0 = create mine shape=2x2", "t1 = flip t0 axis=1")
    program = write_program(folder, "with mine.py", "sanitizer none", *steps)
    done = tensorsan(folder, "replay", program, "--attempts", 1, "--out", "tensorsan-out")
    assert done.status == 1, done.stdout + done.stderr
    return done


def test_each_report_shows_the_adapters_own_code(tmp_path):
    done = replay(tmp_path, "return array[::-1] if axis else array")
    failing = "  >  2  t1 = t0[::-1]"
    assert "     1  t0 = np.array([1.0, 2.0, 3.0, 4.0], 'float32').reshape((2, 2))" in done.stdout
    assert failing in done.stdout
    code = done.findings[0]["code"]
    assert code["language"] == "python"
    assert [line for line in code["lines"] if line["fails"]] == [
        {"text": "t1 = t0[::-1]", "step": 2, "fails": True}
    ]
    assert "t1 = flip t0 axis=1" in done.reproducer(done.findings[0]).read_text()

    (tmp_path / "mine.py").unlink()
    again = tensorsan(tmp_path, "report", "tensorsan-out", "--out", "again")
    assert failing in again.stdout
    assert failing in next((tmp_path / "again").glob("*.md")).read_text()
    page = html.unescape(next((tmp_path / "again").glob("*.html")).read_text())
    assert f"<mark>{failing}</mark>" in page


@pytest.mark.parametrize(
    ("method", "shown"),
    [
        ("key = (slice(None),) * axis + (slice(0, 2),); return array[key]", ["t1 = t0[:, 0:2]"]),
        ("if array.ndim > 9: raise ValueError\n        return array", ["t1 = t0"]),
        (
            "out = array.copy(); out += axis; return out",
            ["t1 = t0.copy()", "t1 += 1"],
        ),
        ("out = array.copy(); out.sort(axis); return out", ["t1 = t0.copy()", "t1.sort(1)"]),
        (
            "out = array.copy(); return np.array(out.data)",
            ["out = t0.copy()", "t1 = np.array(out.data)"],
        ),
        ("for _ in range(3): return array", ["t1 = mine_adapter.flip(t0, 1)"]),
    ],
)
def test_method_is_inlined_as_far_as_it_can_be(tmp_path, method, shown):
    lines = replay(tmp_path, method).findings[0]["code"]["lines"]
    own = [line["text"] for line in lines if line["step"] == 2][:-1]
    assert own == shown


def test_product_is_shown_as_cpp(tmp_path):
    program = write_program(tmp_path, f"blas {LIBRARIES}/libplanted_blas.so", "multiply blas")
    done = tensorsan(tmp_path, "replay", program, "--attempts", 1, fault="loads_whole_vector")
    assert re.search(r"^  > +sgemm_\(", done.stdout, re.M), done.stdout


def test_library_text_stays_text_in_the_script_and_the_bug_report(tmp_path):
    replay(tmp_path, "pass", "t0 = create native", "t1 = share t0 to=mine", version=HOSTILE)
    done = tensorsan(tmp_path, "export", "program.tsn", "--attempts", 1)
    assert "\nConfirmed: " in done.stdout, done.stdout + done.stderr
    report = (tmp_path / "program_repro.md").read_text()
    prose = re.sub(r"^(`{3,})\w*\n.*?^\1$", "", report, flags=re.M | re.S)
    prose = re.sub(r"`[^`\n]+`", "", prose)
    assert "bold" in prose
    assert re.findall(r"`|<b>|\]\(|@name|^# heading", prose, re.M) == []
    script = (tmp_path / "program_repro.py").read_text()
    assert "rot13" in script.splitlines()[2]
    assert subprocess.run([sys.executable, tmp_path / "program_repro.py"]).returncode == 10


def test_every_probe_of_the_worker_has_code_for_scripts():
    probes = ROOT / "harness/worker/protocols/dlpack"
    rows = "".join(path.read_text() for path in probes.glob("*probes.cpp"))
    rules = {int(number) for number in re.findall(r"\{(\d+), [a-z_]+\}", rows)}
    rules |= {30, 47, 71, 72, 77}  # These are found without a table.
    standalone = ROOT / "harness/python/tensorsan/export/standalone"
    code = "".join(path.read_text() for path in standalone.glob("*rules.py"))
    assert len(rules) > 30
    assert rules == {int(number) for number in re.findall(r"port_rule_(\d+)", code)}
