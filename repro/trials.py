"""Puts one version or twin of a bug through `tensorsan replay`, and through a search."""

import json
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from catalogue import CATALOGUE, Bug, Case

Report = dict[str, Any]
CLEAN, FOUND = 0, 1


@dataclass(frozen=True)
class Verdict:
    text: str
    is_expected: bool = True


@dataclass(frozen=True)
class Trial:
    bug: Bug
    case: Case
    prefix: Path
    build: Path

    def words(self, template: str) -> list[str]:
        places = {"prefix": self.prefix, "build": self.build, "folder": self.bug.folder}
        library = self.case.library.format(**places)
        return [word.format(**places, library=library) for word in shlex.split(template)]

    def command(self, *arguments: str) -> tuple[str, ...]:
        python = self.prefix / "bin/python"
        chosen = ["--python", str(python)] if python.exists() else []
        program = str(self.build / "bin/tensorsan")
        return (program, *arguments, *chosen, *self.words(self.case.options))

    @property
    def search_command(self) -> tuple[str, ...]:
        return self.command(*self.words(self.bug.search))

    def program_text(self) -> str:
        text = (self.bug.folder / "program.tsn").read_text()
        if not self.case.library:
            return text
        (library,) = self.words("{library}")
        return re.sub(r"^with .*", lambda _: f"with {library}", text, count=1, flags=re.M)

    def finding_in(self, report: Report) -> dict[str, Any] | None:
        return next(filter(self.bug.is_shown_by, report.get("findings", [])), None)


def run_until(
    command: list[str], out: Path, is_enough: Callable[[Report], bool] = lambda _: False
) -> Report | None:
    """The report, or None if tensorsan could not do the job."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / "report.json"
    path.unlink(missing_ok=True)

    def report() -> Report:
        return dict(json.loads(path.read_text())) if path.exists() else {}

    with (out / "output.txt").open("w") as log:
        print(shlex.join(command), file=log, flush=True)
        command = [*command, "--out", str(out)]
        with subprocess.Popen(command, cwd=CATALOGUE.parent, stdout=log, stderr=log) as process:
            while process.poll() is None and not is_enough(report()):
                time.sleep(0.1)
            process.send_signal(signal.SIGINT)
    # A search that was stopped early, because it had found enough, calls itself incomplete.
    return report() if process.returncode in (CLEAN, FOUND) or is_enough(report()) else None


def _broken(out: Path) -> Verdict:
    return Verdict(f"did not run; see {out / 'output.txt'}", False)


def store_program(trial: Trial, out: Path) -> None:
    """Keeps the reproducer that the search in `out` wrote, without this machine's paths."""
    stored, report = trial.bug.folder / "program.tsn", out / "report.json"
    finding = trial.finding_in(json.loads(report.read_text())) if report.exists() else None
    if finding and finding["minimal"] and trial.case.fails and not stored.exists():
        text = (out / finding["reproducer"]).read_text()
        stored.write_text(re.sub(r"^blas /.*/", "blas ", text, flags=re.M))


def replay(trial: Trial, out: Path) -> Verdict:
    if not (trial.bug.folder / "program.tsn").exists():
        return Verdict("no program is stored; run with --store", False)
    out.mkdir(parents=True, exist_ok=True)
    program = out / "program.tsn"
    program.write_text(trial.program_text())
    report = run_until(list(trial.command("replay", str(program))), out)
    if report is None:
        return _broken(out)
    if finding := trial.finding_in(report):
        return Verdict(f"fails {finding['reproduced']}/{finding['attempts']}", trial.case.fails)
    if report["findings"]:
        return Verdict(f"fails otherwise: {report['findings'][0]['signature']}", False)
    return Verdict("passes", not trial.case.fails)


def search(
    trials: list[Trial], options: list[str], limit: float, brief: float, out: Path
) -> list[Verdict]:
    """One search serves all `trials`, which have the same command.

    It ends once every bug that is there has been found, but lasts `brief` seconds if some bug
    must be absent.
    """
    wanted = [trial for trial in trials if trial.case.fails]
    at_least = brief if len(wanted) < len(trials) else 0

    def is_enough(report: Report) -> bool:
        if not wanted or not report:
            return False
        return report["stats"]["seconds"] >= at_least and all(t.finding_in(report) for t in wanted)

    seconds = limit if wanted else brief
    report = run_until(
        [*trials[0].search_command, *options, f"--time={seconds:g}s"], out, is_enough
    )
    return [_broken(out) if report is None else _judge(trial, report) for trial in trials]


def _judge(trial: Trial, report: Report) -> Verdict:
    finding = trial.finding_in(report)
    if finding is None:
        stats = report["stats"]
        text = f"not in {stats['seconds']:.0f} s, {stats['programs']} programs"
        return Verdict(text, not trial.case.fails)
    where = "" if finding.get("program") is None else f", program {finding['program']}"
    return Verdict(f"found in {finding['found_after_s']:.1f} s{where}", trial.case.fails)
