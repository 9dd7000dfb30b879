"""What recording costs: its time against the suite's own, and its memory on a longer suite.

With no arguments it makes up a suite. `recording.py MODULE PATH` measures a real one, and how many
of its recordings replay in a fresh process.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "harness/python"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

TEST_FILE = """
import numpy as np, pytest

@pytest.mark.parametrize("side", range(2, 22))
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int32"])
def test_{number}(side, dtype):
    for seed in range(10):
        x = (np.random.default_rng({number} + seed).random((side, side)) * 9).astype(dtype)
        np.testing.assert_allclose(np.fft.ifft2(np.fft.fft2(x)), x, atol=1e-3)
        assert np.sort(x, axis=0).sum() == pytest.approx(x.sum(), rel=1e-4)
        assert np.pad(x, 1, mode="edge").shape == (side + 2, side + 2)
"""

REPLAY = """
import json, sys
from tensorsan.recording.cutting import still_runs
for module in json.load(open(sys.argv[1] + "/index.json"))["imports"]:
    __import__(module)
results = list(map(still_runs, open(sys.argv[1] + "/calls.jsonl").readlines()))
print(f"{sum(results)} of {len(results)} recordings replay")
"""


def cost(command: list[str], folder: Path) -> tuple[float, float]:
    """Processor seconds of the command and its children, and the MiB of the largest of them."""
    process = subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3>/dev/null >/dev/null', "sh", *command],
        cwd=folder,
        env={**os.environ, **ONE_THREAD},
    )
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(module: str, suite: Path, folder: Path) -> None:
    out = folder / f"recordings-of-{suite.name}"
    request = {"module": module, "sources": [str(suite)], "only": [], "folder": str(out)}
    settings = json.dumps({**request, "seconds": 36_000, "jobs": 1})
    pytest = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", str(suite)]
    plain, _ = cost(pytest, folder)
    recorded, memory = cost(
        [sys.executable, "-B", str(PACKAGE / "record_main.py"), settings], folder
    )
    examples = json.loads((out / "index.json").read_text())["examples"]
    print(
        f"{examples['run']} tests ({examples['failed']} failed, {examples['left']} left): "
        f"{plain:.1f} s alone, {recorded:.1f} s recorded, {recorded / plain:.2f} times; "
        f"{memory:.0f} MiB at most"
    )
    variables = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(PACKAGE)}
    replay = [sys.executable, "-B", "-W", "ignore", "-c", REPLAY, str(out)]
    done = subprocess.run(replay, cwd=folder, env=variables, capture_output=True, check=True)
    print(" ", done.stdout.decode(errors="replace").splitlines()[-1])


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments:
            compare(arguments[0], Path(arguments[1]).resolve(), folder)
            return
        for files in (2, 20):
            suite = folder / f"suite{files}"
            suite.mkdir()
            for number in range(files):
                (suite / f"test_{number}.py").write_text(TEST_FILE.format(number=number))
            compare("numpy", suite, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
