"""Runs the recorder as the supervisor does, and reads what it leaves."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from driver import ROOT, environment

PACKAGE = ROOT / "harness/python"

# Stands for a tested library where no native code is needed.
LIBRARY = """
    import numpy as np
    from os.path import join

    def total(x, axis=None, mode="plain", weights=None):
        return _inner(x)

    def _inner(x):
        return scale(np.ones(2), 1).sum()

    def scale(x, factor):
        return x * factor

    def fill(out, value):
        out[...] = value

    def anything(*args, **kwargs):
        return np.ones(1)
"""


@dataclass
class Recorded:
    messages: list
    folder: Path

    @property
    def error(self):
        return self.messages[-1].get("error")

    @property
    def index(self):
        assert self.messages[-1] == {"done": True}
        return json.loads((self.folder / "index.json").read_text())

    @property
    def recordings(self):
        assert self.messages[-1] == {"done": True}
        return list(map(json.loads, (self.folder / "calls.jsonl").read_text().splitlines()))

    def of(self, function):
        return [each for each in self.recordings if each["calls"][-1]["function"] == function]

    @property
    def sources(self):
        return {"; ".join(call["source"] for call in each["calls"]) for each in self.recordings}

    def replay(self, python=sys.executable):
        """The repr of each recording's last result, from a fresh process."""
        code = (
            "import json, sys; from tensorsan.recording.replay import replay\n"
            "print(json.dumps([repr(replay(json.loads(line))[-1]) for line in open(sys.argv[1])]))"
        )
        scratch = self.folder.with_name("replay")
        scratch.mkdir(exist_ok=True)
        variables = environment(path=f"{PACKAGE}:{self.folder.parent}")
        command = [python, "-B", "-c", code, self.folder / "calls.jsonl"]
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def start(folder, module, *sources, only=(), seconds=300, jobs=1, python=sys.executable):
    request = {
        "module": module,
        "sources": [str(folder / source) for source in sources],
        "only": list(only),
        "folder": str(folder / "recordings"),
        "seconds": seconds,
        "jobs": jobs,
    }
    command = [python, "-B", PACKAGE / "record_main.py", json.dumps(request)]
    return subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3>&1 1>&2', "sh", *map(os.fspath, command)],
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
    )


def finish(process, folder):
    lines = process.communicate(timeout=600)[0].splitlines()
    return Recorded(list(map(json.loads, lines)), folder / "recordings")


def record(folder, module, *sources, **options):
    return finish(start(folder, module, *sources, **options), folder)


def record_script(folder, script, library=LIBRARY, **options):
    write(folder, lib=library, script="import numpy as np, lib\n" + textwrap.dedent(script))
    return record(folder, "lib", "script.py", **options)
