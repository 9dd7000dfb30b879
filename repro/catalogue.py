"""Reads searches.toml and the bug.toml files, and installs the environments that they name."""

import fcntl
import fnmatch
import json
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
KNOWN_LIST = CATALOGUE.parent / "harness/known-bugs.json"
PINNED = "pinned"
FROM_PIP = "pip:"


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
    cpu: str = ""  # A flag of /proc/cpuinfo that the bug needs.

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
    signature: str = ""
    report: str = ""
    ci: bool = False

    @property
    def name(self) -> str:
        return self.folder.name

    def is_shown_by(self, finding: dict[str, Any]) -> bool:
        is_listed = finding.get("upstream", {}).get("name") == self.name
        return is_listed or bool(self.signature and re.search(self.signature, finding["signature"]))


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


def _require_environments(path: Path, cases: list[Case]) -> None:
    for name in {case.environment for case in cases} - {PINNED, *packages_by_environment()}:
        raise BadInput(f"{path}: environments.toml does not list {name}")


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
    _require_environments(path, cases)
    return bug


def known_bugs() -> list[dict[str, Any]]:
    return list(json.loads(KNOWN_LIST.read_text())["bugs"])


def _bugs_in_table(path: Path, described: set[str]) -> list[Bug]:
    """Each known bug that is not `described` goes to the search with the longest fitting glob."""
    searches: dict[str, tuple[str, Case]] = {}
    try:
        for row in _read(path)["searches"]:
            search, globs = row.pop("search"), row.pop("finds")
            searches |= dict.fromkeys(globs, (search, Case(True, **row)))
    except (TypeError, LookupError) as error:
        raise BadInput(f"{path}: {error}") from error
    bugs, unused = [], set(searches)
    for known in known_bugs():
        name = known["name"]
        if name in described:
            continue
        glob = max((g for g in searches if fnmatch.fnmatchcase(name, g)), key=len, default=None)
        if glob is None:
            raise BadInput(f"{path}: no search is to find {name}")
        unused.discard(glob)
        search, case = searches[glob]
        _require_environments(path, [case])
        bugs.append(
            Bug(path.with_name(name), (case,), known["title"], known["link"], False, search)
        )
    if unused:
        raise BadInput(f"{path}: no known bug is left for {', '.join(sorted(unused))}")
    return bugs


def load_bugs(catalogue: Path = CATALOGUE) -> list[Bug]:
    """The reports first, in their order."""
    bugs = [load_bug(path.parent) for path in catalogue.glob("*/bug.toml")]
    if (table := catalogue / "searches.toml").exists():
        bugs += _bugs_in_table(table, {bug.name for bug in bugs})
    return sorted(bugs, key=lambda bug: (not bug.report, bug.report, bug.name))


def prefix_for(case: Case, environments: Path) -> Path:
    """Installs what the case needs. Raises Unavailable if this machine cannot try it."""
    if case.cpu and case.cpu not in Path("/proc/cpuinfo").read_text().split():
        raise Unavailable(f"it needs a processor with {case.cpu}")
    return install(case.environment, environments)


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
    packages = packages_by_environment()[name]
    wheels = [each.removeprefix(FROM_PIP) for each in packages if each.startswith(FROM_PIP)]
    create = [manager, "create", "--yes", "--prefix", str(prefix)]
    create += ["--override-channels", "--channel", "conda-forge"]
    create += [each for each in packages if not each.startswith(FROM_PIP)]
    add_wheels = [str(prefix / "bin/python"), "-m", "pip", "install", *wheels]
    with unfinished.open("w") as log:
        for command in ([*create, "pip"], add_wheels) if wheels else (create,):
            if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) != 0:
                raise Unavailable(f"it did not install; see {unfinished}")
    unfinished.unlink()
    return prefix
