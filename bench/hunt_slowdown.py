"""How much a hunt's first run slows a training loop down. The loop times itself, after start-up."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD

LOOP = Path(__file__).parents[1] / "examples/hunt/training_loop.py"


def loop_seconds(*command: object) -> list[float]:
    """Elapsed time, and the processor time of the loop and its workers."""
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return list(map(float, re.findall(r"trained in (\S+) s, with (\S+) s", output.stdout)[0]))


def main(epochs: int = 20, pairs: int = 3) -> None:
    loop = (sys.executable, LOOP, epochs)
    ratios = []
    with tempfile.TemporaryDirectory() as out:
        hunt = (BUILD / "bin/tensorsan", "hunt", "--programs", 1, "--out", out)
        for seed in range(1, pairs + 1):
            plain, hunted = loop_seconds(*loop), loop_seconds(*hunt, "--seed", seed, "--", *loop)
            ratios.append([slow / fast for slow, fast in zip(hunted, plain, strict=True)])
            print(f"plain {plain}, hunted {hunted}, load {os.getloadavg()[0]:.1f}")
    elapsed, processor = map(statistics.median, zip(*ratios, strict=True))
    print(f"median of {pairs}: {elapsed:.2f} times the run time, {processor:.2f} times the CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
