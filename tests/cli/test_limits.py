"""What a run may hold, leave behind and be given."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from driver import LIBRARIES, tensorsan
from planted_behaviour import QUICK, gate, reproducer, run, start

DEEP = "[" * 100000 + "]" * 100000
BASELINE = "tensorsan-baseline.json"


def test_captured_output_is_bounded(tmp_path):
    kept = reproducer(tmp_path, "prints_for_ever")
    arguments = ("replay", kept, "--attempts", 1, "--out", "out", "--call-timeout", "0.5s")
    process = start(tmp_path, *arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.communicate()
    assert os.waitstatus_to_exitcode(status) == 1
    assert usage.ru_maxrss < 300 << 10
    (log,) = (tmp_path / "out/findings").glob("*.log")
    assert log.stat().st_size == 256 << 10


def test_workers_leave_no_files_in_shared_memory(tmp_path):
    # As OpenMP registers each process, and as PyTorch does for a moment with a shared tensor.
    (tmp_path / "registers.py").write_text(
        "import os, planted\n"
        "def register():\n"
        "    for name in (f'__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}',\n"
        "                 f'torch_{os.getpid()}_1_0'):\n"
        "        open(f'/dev/shm/{name}', 'w').close()\n"
        "        with open('names', 'a') as names: print(name, file=names)\n"
        "register()\n"
        "def from_dlpack(source, **options):\n"
        "    register()\n"
        "    return planted.from_dlpack(source, **options)\n"
    )
    kept = tmp_path / reproducer(tmp_path, "good")
    kept.write_text(kept.read_text().replace("good", "registers"))
    ours = Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_test")
    ours.touch()
    try:
        assert tensorsan(tmp_path, "replay", kept, "--attempts", 3).status == 0
        assert ours.exists()
    finally:
        ours.unlink(missing_ok=True)
    names = set((tmp_path / "names").read_text().split())
    assert len(names) >= 8
    assert names & set(os.listdir("/dev/shm")) == set()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (BASELINE, lambda: f'{{"format": 1, "accepted": {DEEP}}}', "32 levels"),
        (BASELINE, lambda: json.dumps(dict.fromkeys(map(str, range(200000)))), "5000 keys"),
        (BASELINE, lambda: json.dumps({"format": 1, "accepted": [{}] * 200000}), "100000 items"),
        (BASELINE, lambda: " " * (65 << 20), "larger than the limit"),
        ("results/report.json", lambda: f'{{"format": 1, "seed": {DEEP}}}', "32 levels"),
        ("deep.hunt", lambda: f'{{"format": 1, "command": {DEEP}}}', "32 levels"),
        ("tensorsan.toml", lambda: f"check = {DEEP}", "32 levels"),
        ("tensorsan.toml", lambda: f"check = {'[' * 40}{']' * 40}", "32 levels"),
        ("tensorsan.toml", lambda: "a." * 400000 + "a = 1", "32 levels"),
        ("tensorsan.toml", lambda: "".join(f"k{n} = 1\n" for n in range(6000)), "5000 keys"),
        ("pyproject.toml", lambda: "[tool.tensorsan]\n" + "#\n" * (1 << 20), "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, content, cause):
    (tmp_path / "results").mkdir()
    (tmp_path / name).write_text(content())
    readers = {"results/report.json": ["report", "results"], "deep.hunt": ["replay", name]}
    done = tensorsan(tmp_path, *readers.get(name, ["gate"]))
    (tmp_path / name).unlink()
    assert (done.status, name in done.stderr, cause in done.stderr) == (2, True, True), done.stderr


def test_a_thousand_baseline_entries_share_one_worker(tmp_path):
    (tmp_path / "counts.py").write_text(
        "import os\nfrom planted import from_dlpack\n"
        "os.register_at_fork(before=lambda: open('forks', 'a').write('.'))\n"
    )
    entries = [
        {
            "id": f"{number:010x}",
            "reason": "fixed since",
            "program": [
                *("tensorsan 1", "with counts", "sanitizer none"),
                *(
                    f"t0 = create native shape={1 + number % 4} fill={number // 4}",
                    "t1 = share t0 to=counts",
                ),
                "end",
            ],
        }
        for number in range(1, 1001)
    ]
    (tmp_path / BASELINE).write_text(json.dumps({"format": 1, "accepted": entries}))
    done = gate(tmp_path, "--scenario", "native")
    assert (done.status, done.stdout.count("no longer fails")) == (0, 1000)
    assert (tmp_path / "forks").read_text() == "."


def test_a_large_corpus_does_not_starve_the_fuzzer(tmp_path):
    corpus = tmp_path / "tensorsan-out/corpus/gemm-blas"
    corpus.mkdir(parents=True)
    for number in range(20000):
        (corpus / f"old{number}").write_text(
            f"# {number}\ntensorsan 1\nmultiply blas routine=gemm m=1 n=1 k=1\nend\n"
        )
    blas = LIBRARIES / "libplanted_blas.so"
    done = run(tmp_path, "fuzz", "gemm", "--blas", blas, *QUICK, "--programs", 1000)
    done.assert_clean()
    assert "random sample" in done.stderr and "passing over" not in done.stderr
    names = [file.name for file in corpus.iterdir() if not file.is_symlink()]
    assert sum(name.startswith("old") for name in names) == 20000
    assert len(names) > 20010
    assert os.listdir(corpus.parent) == ["gemm-blas"]
