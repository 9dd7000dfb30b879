"""The tests of one file as examples, run by pytest with their fixtures and parameters."""

import contextlib
import importlib
import importlib.metadata
import os
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from tensorsan.recording.examples import Batch, Example

# Plugins that reorder, repeat or time tests, or that only cost time here.
_UNWANTED_PLUGINS = (
    *("faulthandler", "warnings", "unraisableexception", "threadexception", "pastebin"),
    *("randomly", "random_order", "timeout", "pytest_cov", "tensorsan"),
)


def preload() -> None:
    """Imports once what each forked pytest would import again."""
    config = importlib.import_module("_pytest.config")
    for name in config.default_plugins:
        importlib.import_module(f"_pytest.{name}")
    for plugin in importlib.metadata.entry_points(group="pytest11"):
        if plugin.name not in _UNWANTED_PLUGINS:
            with contextlib.suppress(Exception):  # pytest will report it.
                plugin.load()


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("E ").strip()


class _Plugin:
    def __init__(self, batch: Batch, drive: Callable[[list[Example]], None]) -> None:
        self._batch = batch
        self._drive = drive
        self.failure: str | None = None
        self.has_run = False

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failure = _last_line(str(report.longrepr))

    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        """pytest would format a traceback for a failure, which costs more than most tests do."""
        pytest = sys.modules["pytest"]
        if call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception):
            return None
        message = f"{call.excinfo.typename}: {str(call.excinfo.value).strip()}".partition("\n")[0]
        return pytest.TestReport(item.nodeid, item.location, {}, "failed", message, call.when)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.failure = self.failure or str(report.longrepr)

    def pytest_runtestloop(self, session: Any) -> bool:
        if session.items or self.failure is None:
            self.has_run = True
            self._drive([self._example(item) for item in session.items])
        return True

    def _example(self, item: Any) -> Example:
        def run(following: Example | None) -> str | None:
            self.failure = None
            # The example that was announced as next may have been postponed.
            with contextlib.suppress(Exception):
                item.session._setupstate.teardown_exact(item)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following and following.item)
            return self.failure

        name = item.nodeid.partition("::")[2]
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        values = frozenset((key, _value_key(value)) for key, value in parameters.items())
        return Example(f"{self._batch.label}::{name}", run, name.partition("[")[0], values, item)


def _value_key(value: Any) -> Hashable:
    return value if type(value) in (str, int, bool) else id(value)


def run_tests(batch: Batch, drive: Callable[[list[Example]], None]) -> None:
    import pytest

    temporary = Path(os.environ["TMPDIR"])
    os.environ.pop("PYTEST_ADDOPTS", None)
    arguments = [batch.path, "--assert=plain", "--capture=no", "--tb=line", "-qq", "--no-header"]
    arguments += ["--no-summary", f"--basetemp={temporary / 'pytest'}", "-o", "addopts="]
    arguments += ["-o", f"cache_dir={temporary / 'cache'}", "-o", "required_plugins="]
    # A package's own conftest.py may be several folders above its tests.
    top = Path(batch.path).parent
    while (top.parent / "__init__.py").exists():
        top = top.parent
    if "site-packages" in top.parts:
        arguments += [f"--rootdir={top}", f"--confcutdir={top}", "-c", os.devnull]
    for name in _UNWANTED_PLUGINS:
        arguments += ["-p", f"no:{name}"]
    if "_hypothesis_pytestplugin" in sys.modules:
        arguments.append("--hypothesis-seed=0")
    plugin = _Plugin(batch, drive)
    with open(temporary / "pytest.log", "w+") as log, contextlib.redirect_stderr(log):
        pytest.main(arguments, plugins=[plugin])
        if not plugin.has_run:
            log.seek(0)
            said = _last_line(log.read())
            raise CollectionError(plugin.failure or said or "pytest did not start")


class CollectionError(Exception):
    """The file's tests could not be listed. The message is pytest's."""
