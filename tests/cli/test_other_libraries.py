"""Pointing tensorsan at a library, and at an environment, that it does not know."""

import subprocess
import sys

import pytest

from driver import LIBRARIES, ROOT, tensorsan, write_program


def check(folder, library, *more):
    return tensorsan(folder, "check", library, "--seed", 1, "--programs", 1500, *more)


@pytest.mark.parametrize(
    "library",
    [
        "numpy",
        "example_pybind11",
        LIBRARIES / "libexample_library.so",
        ROOT / "examples/adapter/producer_only.py",
    ],
    ids=["numpy", "pybind11", "cpp", "adapter"],
)
def test_correct_library_is_clean(tmp_path, library):
    check(tmp_path, library).assert_clean()


def test_nanobind_example_fails_only_where_nanobind_does(tmp_path):
    if not list(LIBRARIES.glob("example_nanobind*")):
        pytest.skip("nanobind was not found at build time")
    done = check(tmp_path, "example_nanobind")
    assert [rule["rule"] for rule in done.report["rules"] if rule["verdict"] == "fail"] == [14]
    assert all("after-exit" in finding["signature"] for finding in done.findings)


def test_with_adds_a_library_to_the_mixed_scenarios(tmp_path):
    arguments = ("run", "sharing", "--with", "planted", "--seed", 1, "--programs", 100)
    done = tensorsan(tmp_path, *arguments, "--fail-fast", fault="import_never_deletes")
    assert done.status == 1
    (finding,) = (each for each in done.findings if not each["known"])
    assert "with planted\n" in done.reproducer(finding).read_text()


def test_adapter_from_an_entry_point(tmp_path):
    (tmp_path / "plugged.py").write_text((ROOT / "examples/adapter/producer_only.py").read_text())
    metadata = tmp_path / "plugged-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugged\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[tensorsan.adapters]\nmine = plugged:ProducerOnly\n"
    )
    check(tmp_path, "mine").assert_clean()


def test_library_that_starts_a_thread_at_import_does_not_seem_to_hang(tmp_path):
    (tmp_path / "pooled.py").write_text(
        "import concurrent.futures, planted\n"
        "pool = concurrent.futures.ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()\n"
        "def from_dlpack(source):\n"
        "    pool.submit(int).result()\n"
        "    return planted.from_dlpack(source)\n"
    )
    steps = ("with pooled", "t0 = create native", "t1 = share t0 to=pooled")
    done = tensorsan(tmp_path, "replay", write_program(tmp_path, *steps), "--attempts", 2)
    assert done.stdout.endswith("passed 2 times of 2\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No module named 'mylib'"),
        ("raise RuntimeError('no licence')", "RuntimeError: no licence"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os.abort()", "was ended by a signal"),
        ("answer = 42", "no from_dlpack"),
        ("def from_dlpack(source): raise TypeError('never')", "TypeError: never"),
    ],
)
def test_module_that_cannot_be_tested_exits_2(tmp_path, source, cause):
    if source is not None:
        (tmp_path / "mylib.py").write_text(source)
    done = check(tmp_path, "mylib")
    assert done.status == 2
    assert cause in done.stderr


def test_bare_venv_is_left_untouched_and_skips_are_named(tmp_path):
    venv = tmp_path / "a venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    before = sorted(venv.rglob("*"))
    done = tensorsan(tmp_path, "run", "--python", venv, "--seed", 1, "--programs", 300)
    done.assert_clean()
    assert "No module named 'torch'" in done.report["skipped"]["torch"]
    assert "skipped numpy" in done.stdout
    assert sorted(venv.rglob("*")) == before


def test_replay_says_which_environments_fail(tmp_path):
    pythons = []
    for name, fault in (("old", "import_never_deletes"), ("new", "")):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / name], check=True)
        (packages,) = (tmp_path / name).glob("lib/python3.??/site-packages")
        (packages / "mylib.py").write_text(
            f"import os\nos.environ['PLANTED_FAULT'] = {fault!r}\nfrom planted import from_dlpack\n"
        )
        pythons += ["--python", name]
    program = write_program(tmp_path, "with mylib", "t0 = create native", "t1 = share t0 to=mylib")
    done = tensorsan(tmp_path, "replay", program, *pythons)
    assert done.status == 1
    table = [line.split() for line in done.stdout.splitlines()[-2:]]
    assert table == [["fails", "10/10", "old"], ["passes", "0/10", "new"]]
