"""Runs the built program as a user would."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TENSORSAN_BUILD", ROOT / "build/pinned"))
PROGRAM = BUILD / "bin/tensorsan"
LIBRARIES = BUILD / "test-libraries"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def findings(self):
        return self.report["findings"]

    def reproducer(self, finding):
        return self.out / finding["reproducer"]

    def assert_clean(self):
        assert self.status == 0, self.stdout + self.stderr
        assert self.findings == []
        assert self.report["unconfirmed"] == []
        assert self.report["stats"]["steps"] > 0


def environment(fault="", path=None):
    search = [str(LIBRARIES), *([str(path)] if path else [])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search), "PLANTED_FAULT": fault}


def tensorsan(folder, *arguments, fault=""):
    """Runs in `folder`, so that results land in its tensorsan-out."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        cwd=folder,
        env=environment(fault),
        capture_output=True,
        text=True,
        timeout=900,
    )
    return Run(done.returncode, done.stdout, done.stderr, folder / "tensorsan-out")


def write_program(folder, *lines, name="program.tsn"):
    (folder / name).write_text("\n".join(["tensorsan 1", *lines, "end", ""]))
    return folder / name


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            direct = [int(child) for child in children.read_text().split()]
        except OSError:
            continue
        for child in direct:
            found += [child, *descendants(child)]
    return found


def planted_faults():
    return re.findall(r"^FAULT\((\w+),", (ROOT / "tests/planted/faults.def").read_text(), re.M)
