"""Commands, flags and files, good and bad."""

import json

import pytest

from driver import ROOT, tensorsan, write_program

FORMATS = ROOT / "tests/formats"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no command"),
        ("stress", "unknown command `stress`"),
        ("run --speed 3", "unknown option --speed"),
        ("run --se 3", "unknown option --se"),
        ("run --seed", "--seed needs a value"),
        ("run --seed -1", "--seed takes a whole number"),
        ("run --time 5x", "--time takes a time"),
        ("run --time 0", "--time takes a time"),
        ("run --programs 0", "--programs takes"),
        ("run --jobs 1.5", "--jobs takes"),
        ("run --sanitizer memory", "one of address, thread, none"),
        ("run nothing", "unknown scenario `nothing`"),
        ("run --python missing/python", "no Python interpreter at missing/python"),
        ("run --out /dev/null/out", "cannot create"),
        ("check", "usage: tensorsan check LIBRARY"),
        ("check ./missing.so", "no such file"),
        ("replay missing.tsn", "cannot read missing.tsn"),
        ("replay /dev/zero", "larger than the limit"),
    ],
)
def test_bad_usage_exits_2(tmp_path, arguments, cause):
    done = tensorsan(tmp_path, *arguments.split())
    assert done.status == 2
    assert cause in done.stderr
    assert not done.out.exists()


@pytest.mark.parametrize("command", ["replay", "minimize"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tensorsan 1\nt0 = create native\nfold t0\nend\n", "line 3: unknown operation `fold`"),
        (b"tensorsan 1\nt0 = create native\n", "line 2: no `end` line"),
        (b"\x7fELF\x02\x01\x00\x00", "line 1: binary data"),
        (b"tensorsan 3\nend\n", "line 1: format 3 needs a newer tensorsan"),
        (b"tensorsan 1\nt0 = create nmupy\nend\n", "unknown runtime `nmupy`"),
    ],
)
def test_bad_program_exits_2(tmp_path, command, content, cause):
    (tmp_path / "bad.tsn").write_bytes(content)
    done = tensorsan(tmp_path, command, "bad.tsn")
    assert done.status == 2
    assert cause in done.stderr


def test_program_that_tests_nothing_does_not_pass(tmp_path):
    done = tensorsan(tmp_path, "replay", write_program(tmp_path, "t0 = create memoryview"))
    assert done.status == 2
    assert "nothing was tested" in done.stderr


def test_minimize_writes_a_smaller_program_and_keeps_the_original(tmp_path):
    program = write_program(
        tmp_path,
        "with planted",
        "t0 = create native shape=4x6 dtype=int64 fill=9",
        "t1 = transpose t0",
        "t2 = copy t1",
        "collect",
        "t3 = share t2 to=planted",
        "read t3",
    )
    original = program.read_text()
    assert tensorsan(tmp_path, "minimize", program).status == 2
    assert tensorsan(tmp_path, "minimize", program, fault="import_never_deletes").status == 0
    assert program.read_text() == original
    assert (tmp_path / "program.min.tsn").read_text().splitlines()[-3:-1] == [
        "t0 = create native shape=1 dtype=float32",
        "t1 = share t0 to=planted via=dlpack",
    ]


def test_list_doctor_and_help(tmp_path):
    assert "torch-resize-after-export" in tensorsan(tmp_path, "list").stdout
    assert "--fail-fast" in tensorsan(tmp_path, "run", "--help").stdout
    doctor = tensorsan(tmp_path, "doctor")
    assert doctor.status == 0
    assert "runtime native" in doctor.stdout


def test_program_of_format_1_still_runs(tmp_path):
    done = tensorsan(tmp_path, "replay", FORMATS / "program-1.tsn", "--attempts", 1)
    assert done.stdout.endswith("passed 1 times of 1\n"), done.stdout + done.stderr


def test_report_keeps_every_field_of_format_1_and_an_id_that_was_accepted(tmp_path):
    def assert_has_fields(new, old):
        if isinstance(old, dict):
            for key in old:
                assert_has_fields(new[key], old[key])
        elif isinstance(old, list) and old:
            assert_has_fields(new[0], old[0])
        else:
            assert type(new) is type(old)

    sample = json.loads((FORMATS / "report-1.json").read_text())
    arguments = ("check", "planted", "--seed", 1, "--programs", 16, "--fail-fast")
    report = tensorsan(tmp_path, *arguments, fault="import_deletes_early").report
    assert_has_fields(report, sample)
    baseline = json.loads((FORMATS / "baseline-1.json").read_text())
    program = (tmp_path / "tensorsan-out" / report["findings"][0]["reproducer"]).read_text()
    baseline["accepted"][0].update(id=sample["findings"][0]["id"], program=program.splitlines())
    (tmp_path / "tensorsan-baseline.json").write_text(json.dumps(baseline))
    gate = tensorsan(tmp_path, "gate", "--check", *arguments[1:], fault="import_deletes_early")
    assert gate.findings[0]["id"] == sample["findings"][0]["id"]
    assert gate.findings[0]["known"]
