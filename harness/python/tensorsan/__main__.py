"""The `tensorsan` command of a pip installation: it tests the environment that it lies in."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("_native") / "bin/tensorsan"
    command = sys.argv[0] if Path(sys.argv[0]).name == "tensorsan" else "tensorsan"
    variables = {"TENSORSAN_COMMAND": command, **os.environ, "TENSORSAN_PYTHON": sys.executable}
    os.execve(program, ["tensorsan", *sys.argv[1:]], variables)


if __name__ == "__main__":
    main()
