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


def loop_seconds(*command: object) -> float:
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return float(re.findall(r"trained in ([\d.]+) s", output.stdout)[0])


def main(epochs: int = 20, pairs: int = 3) -> None:
    loop = (sys.executable, LOOP, epochs)
    ratios = []
    with tempfile.TemporaryDirectory() as out:
        hunt = (BUILD / "bin/tensorsan", "hunt", "--programs", 1, "--out", out)
        for seed in range(1, pairs + 1):
            plain, hunted = loop_seconds(*loop), loop_seconds(*hunt, "--seed", seed, "--", *loop)
            ratios.append(hunted / plain)
            print(f"plain {plain:.2f} s, hunted {hunted:.2f} s, load {os.getloadavg()[0]:.1f}")
    print(f"{epochs} epochs: {statistics.median(ratios):.2f} times as long (median of {pairs})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
