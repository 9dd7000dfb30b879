"""Reads the bug.toml files, and installs the environments that they name."""

import fcntl
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
CATALOGUE = Path(__file__).resolve().parent
PINNED = "pinned"


class BadInput(Exception):
    """A mistake in a file or an argument."""


class Unavailable(Exception):
    """A case cannot be tried on this machine."""


@dataclass(frozen=True)
class Case:
    """One version or twin, and whether the bug is in it."""

    fails: bool
    environment: str = PINNED
    label: str = ""
    library: str = ""
    options: str = ""

    def __str__(self) -> str:
        return self.label or self.environment


@dataclass(frozen=True)
class Bug:
    folder: Path
    cases: tuple[Case, ...]
    title: str
    link: str
    model: bool
    search: str
    signature: str
    report: str = ""
    ci: bool = False

    @property
    def name(self) -> str:
        return self.folder.name

    def is_shown_by(self, finding: dict[str, Any]) -> bool:
        is_listed = finding.get("upstream", {}).get("name") == self.name
        return is_listed or re.search(self.signature, finding["signature"]) is not None


def _read(path: Path) -> dict[str, Any]:
    try:
        table: dict[str, Any] = tomllib.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: {error}") from error
    if table.pop("format", None) != FORMAT:
        raise BadInput(f"{path}: this release reads `format = {FORMAT}`")
    return table


def packages_by_environment() -> dict[str, list[str]]:
    return dict(_read(CATALOGUE / "environments.toml")["environments"])


def load_bug(folder: Path) -> Bug:
    path = folder / "bug.toml"
    table = _read(path)
    try:
        cases = [Case(True, **case) for case in table.pop("fails", [])]
        cases += [Case(False, **case) for case in table.pop("passes", [])]
        bug = Bug(folder, tuple(cases), **table)
        re.compile(bug.signature)
        for template in (bug.search, *(case.library + case.options for case in cases)):
            template.format(prefix="", build="", folder="", library="")
    except (TypeError, LookupError, ValueError, re.error) as error:
        raise BadInput(f"{path}: {error}") from error
    if not any(case.fails for case in cases):
        raise BadInput(f"{path}: it needs a [[fails]] table")
    for name in {case.environment for case in cases} - {PINNED, *packages_by_environment()}:
        raise BadInput(f"{path}: environments.toml does not list {name}")
    return bug


def load_bugs(catalogue: Path = CATALOGUE) -> list[Bug]:
    """The reports first, in their order."""
    bugs = [load_bug(path.parent) for path in catalogue.glob("*/bug.toml")]
    return sorted(bugs, key=lambda bug: (not bug.report, bug.report, bug.name))


def install(name: str, folder: Path) -> Path:
    """The environment's prefix. One that is in `folder` already is used as it is."""
    if name == PINNED:
        return Path(sys.prefix)
    folder.mkdir(parents=True, exist_ok=True)
    # Tests that run side by side may want the same one.
    with (folder / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _install_once(name, folder)


def _install_once(name: str, folder: Path) -> Path:
    prefix, unfinished = folder / name, folder / f"{name}.unfinished"
    if prefix.exists() and not unfinished.exists():
        return prefix
    manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if manager is None:
        raise Unavailable("installing it needs micromamba, mamba or conda")
    print(f"installing {name} (once)", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [manager, "create", "--yes", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge"]
    command += packages_by_environment()[name]
    with unfinished.open("w") as log:
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if status.returncode != 0:
        raise Unavailable(f"it did not install; see {unfinished}")
    unfinished.unlink()
    return prefix
