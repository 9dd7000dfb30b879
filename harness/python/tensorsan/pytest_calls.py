"""`pytest --tensorsan-calls MODULE`: one more test, which runs `tensorsan fuzz calls` on the suite.

As a test, its verdict reaches the exit status, JUnit files and all that reads the reports.
"""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

import pytest


def add_options(group: Any) -> None:
    group.addoption(
        "--tensorsan-calls",
        action="append",
        default=[],
        metavar="MODULE",
        help="after the tests, vary the calls that they make into MODULE",
    )
    group.addoption(
        "--tensorsan-only",
        action="append",
        default=[],
        metavar="GLOB",
        help="vary only the functions that match",
    )
    group.addoption("--tensorsan-time", metavar="TIME", help="how long to vary calls, such as 2m")


class _CallsTest(pytest.Item):
    module: str
    command: list[str]

    def runtest(self) -> None:
        # The module may be importable only through pytest's own `pythonpath`.
        folders = [*map(str, self.config.getini("pythonpath")), os.environ.get("PYTHONPATH", "")]
        done = subprocess.run(
            self.command,
            cwd=self.config.invocation_params.dir,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = done.stdout.decode(errors="replace").strip()
        if done.returncode != 0:
            pytest.fail(f"tensorsan exited with {done.returncode}\n{output}", pytrace=False)
        self.user_properties.append(("tensorsan", output))

    def reportinfo(self) -> tuple[os.PathLike[str], None, str]:
        return self.path, None, f"calls into {self.module}"


class CallsPlugin:
    def __init__(self, config: pytest.Config, program: str) -> None:
        self._config = config
        self._program = program
        self._summaries: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        files = dict.fromkeys(item.path for item in items if isinstance(item, pytest.Function))
        if not files:
            return  # Without `--from`, tensorsan would run the module's shipped tests instead.
        option = self._config.getoption
        shared = [f"--python={sys.executable}", *(f"--from={path}" for path in files)]
        shared += [f"--only={glob}" for glob in option("tensorsan_only")]
        for name in ("seed", "time"):
            if option(f"tensorsan_{name}") is not None:
                shared.append(f"--{name}={option(f'tensorsan_{name}')}")
        for module in dict.fromkeys(option("tensorsan_calls")):
            name = f"tensorsan-calls[{module}]"
            test = _CallsTest.from_parent(session, name=name, nodeid=f"tensorsan::{name}")
            out = os.path.join(option("tensorsan_out"), f"calls-{module}")
            test.module = module
            test.command = [self._program, "fuzz", "calls", module, f"--out={out}", *shared]
            items.append(test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self._summaries += [str(v) for key, v in report.user_properties if key == "tensorsan"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """A pass is shown too, since it says what was covered."""
        for summary in self._summaries:
            terminalreporter.write_sep("-", "tensorsan")
            terminalreporter.write_line(summary)
