"""The gate, its settings and its baseline."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from driver import BUILD, ROOT, tensorsan

FAULT = "null_deleter_called"
SETTINGS = 'check = ["planted"]\nprograms = 100\nseed = 1\njobs = 1\n'


def gate(folder, *more, fault=""):
    return tensorsan(folder, "gate", *more, fault=fault)


def test_example_goes_red_on_a_regression_and_green_once_it_is_fixed(tmp_path):
    example = ROOT / "examples/pybind11"
    shutil.copy(example / "tensorsan.toml", tmp_path)
    source = (example / "example.cpp").read_text()
    regressed = source.replace("if (self->deleter) self->deleter(self);", "self->deleter(self);")
    assert regressed != source
    # The current folder comes first on the path, so this build hides the correct one.
    module = tmp_path / "example_pybind11.so"
    includes = [f"-I{BUILD}/lib/tensorsan/include", f"-I{sysconfig.get_path('include')}"]
    command = ["c++", "-std=c++20", "-shared", "-fPIC", *includes, "-xc++", "-", "-o", module]
    subprocess.run(command, input=regressed.encode(), check=True)
    red = gate(tmp_path, "--fail-fast")
    assert red.status == 1, red.stdout + red.stderr
    shutil.copytree(red.out / "findings", tmp_path / "tensorsan-reproducers")
    again = gate(tmp_path, "--fail-fast")
    assert (again.status, again.report["stats"]["programs"]) == (1, 1)
    module.unlink()
    green = gate(tmp_path, "--time", "1s")
    green.assert_clean()
    assert ".tsn passes" in green.stdout


def test_baseline_accepts_today_and_points_out_what_is_fixed(tmp_path):
    (tmp_path / "tensorsan.toml").write_text(SETTINGS)
    assert gate(tmp_path, fault=FAULT).status == 1
    assert tensorsan(tmp_path, "accept").status == 2
    assert tensorsan(tmp_path, "accept", "--reason", "tracked as <b>12</b>").status == 0
    baseline = tmp_path / "tensorsan-baseline.json"
    stored = json.loads(baseline.read_text())
    # As an editor on Windows might save it.
    resaved = json.dumps(stored, indent="\t", sort_keys=True).replace("\n", "\r\n")
    baseline.write_text(resaved, encoding="utf-8-sig")
    accepted = gate(tmp_path, fault=FAULT)
    assert accepted.status == 0, accepted.stdout
    assert {finding["accepted"] for finding in accepted.findings} == {"tracked as <b>12</b>"}
    assert gate(tmp_path, "--fail-fast", fault="export_ignores_copy").status == 1
    fixed = gate(tmp_path)
    assert fixed.status == 0
    assert f"entry {stored['accepted'][0]['id']} no longer fails" in fixed.stdout


def test_stored_baseline_still_opens(tmp_path):
    baseline = ROOT / "tests/formats/baseline-1.json"
    arguments = ("check", "planted", "--programs", 16, "--seed", 1, "--baseline", baseline)
    done = tensorsan(tmp_path, *arguments, fault=FAULT)
    assert done.status == 0, done.stdout + done.stderr
    assert done.findings[0]["accepted"] == "a sample"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tensorsan.toml", "\ufeff" + "\r\n".join(reversed(SETTINGS.splitlines()))),
        ("pyproject.toml", f"[project]\nname = 'x'\n[tool.tensorsan]\n{SETTINGS}"),
        ("tensorsan.toml", f"seed = 9\ntime = '1h'\n[gate]\n{SETTINGS}\n[soak]\nseed = 8"),
    ],
)
def test_settings_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    done = gate(tmp_path, "--programs", 20)
    done.assert_clean()
    assert done.report["seed"] == 1
    assert "== check planted" in done.stdout


ENTRY = '{"format": 1, "accepted": [%s]}'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tensorsan.toml", "tiem = '5s'", "unknown key `tiem`"),
        ("tensorsan.toml", "[soak]\nshards = 2", "unknown key `shards`"),
        ("tensorsan.toml", "time = 'soon'", "--time takes a time"),
        ("tensorsan.toml", "jobs = [1]", "`jobs` cannot be"),
        ("tensorsan.toml", "check = [", "tensorsan.toml: "),
        ("tensorsan.toml", "format = 2", "needs a newer tensorsan"),
        ("tensorsan-baseline.json", '{"format": 1, "accep', "is damaged"),
        ("tensorsan-baseline.json", '{"format": 3}', "needs a newer tensorsan"),
        ("tensorsan-baseline.json", ENTRY % '{"id": "1"}', "`reason`"),
        ("tensorsan-baseline.json", ENTRY % '{"id": "1", "why": "x"}', "unknown key `why`"),
    ],
)
def test_bad_file_is_refused_and_nothing_is_written(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    for command in (["gate"], ["accept", "--reason", "x"]):
        done = tensorsan(tmp_path, *command)
        assert done.status == 2
        assert cause in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: content}
