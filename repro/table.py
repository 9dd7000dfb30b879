"""Replays the catalogue's bugs, searches for them unaided, and prints the table.

Exits 0 if all is as the catalogue says, 1 if not, and 2 on bad input or if nothing was tried.
"""

import argparse
import re
import sys
from pathlib import Path

from catalogue import CATALOGUE, BadInput, Bug, Case, Unavailable, load_bugs, prefix_for
from trials import Trial, Verdict, replay, search, store_program

Cells = dict[tuple[Bug, Case], dict[str, Verdict]]
COLUMNS = ("replay", "search")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("ci/repro", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a folder's name or a report's letter")
    add("--ci", action="store_true", help="only the bugs marked `ci = true`")
    add("--only", choices=COLUMNS, help="leave the other column out")
    add("--store", action="store_true", help="give a found bug its program.tsn, if it has none")
    add("--seed", default="1", help="of the searches (default: 1)")
    add("--jobs", help="workers of each search")
    add("--time", type=float, default=300, metavar="SECONDS", help="to find a bug (default: 300)")
    add("--brief", type=float, default=15, metavar="SECONDS", help="where it is fixed (15)")
    add("--environments", type=Path, required=True, metavar="DIR", help="where versions go")
    add("--out", type=Path, required=True, metavar="DIR", help="where each run's results go")
    add("--catalogue", type=Path, default=CATALOGUE, metavar="DIR", help="another set of folders")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def chosen_bugs(arguments: argparse.Namespace) -> list[Bug]:
    bugs = load_bugs(arguments.catalogue.resolve())
    names = set(arguments.names)
    for name in names - {bug.name for bug in bugs} - {bug.report for bug in bugs}:
        raise BadInput(f"no bug is called {name}; there are {', '.join(b.name for b in bugs)}")
    named = [bug for bug in bugs if not names or names & {bug.name, bug.report}]
    return [bug for bug in named if bug.ci or not arguments.ci]


def run_trials(trials: list[Trial], arguments: argparse.Namespace, cells: Cells) -> None:
    def folder(column: str, trial: Trial) -> Path:
        name = re.sub(r"[^\w.]+", "-", f"{trial.bug.name}-{trial.case}")
        return Path(arguments.out).resolve() / column / name

    def record(column: str, trial: Trial, verdict: Verdict) -> None:
        cells[trial.bug, trial.case][column] = verdict
        print(f"{column} {trial.bug.name}, {trial.case}: {verdict.text}", file=sys.stderr)

    if arguments.only != "replay":
        options = ["--seed", arguments.seed] + ["--jobs", arguments.jobs] * bool(arguments.jobs)
        for command in dict.fromkeys(trial.search_command for trial in trials):
            alike = [trial for trial in trials if trial.search_command == command]
            out = folder("search", alike[0])
            verdicts = search(alike, options, arguments.time, arguments.brief, out)
            for trial, verdict in zip(alike, verdicts, strict=True):
                record("search", trial, verdict)
                if arguments.store:
                    store_program(trial, out)
    if arguments.only != "search":
        for trial in trials:
            record("replay", trial, replay(trial, folder("replay", trial)))


def print_table(cells: Cells, columns: list[str]) -> None:
    rows = [["Bug", "Version or twin", "Has it", *map(str.capitalize, columns)]]
    for (bug, case), verdicts in cells.items():
        name = f"{bug.report}: " * bool(bug.report) + bug.name + " (model)" * bug.model
        row = [name if case is bug.cases[0] else "", str(case), "yes" if case.fails else "no"]
        for verdict in map(verdicts.__getitem__, columns):
            row.append(verdict.text if verdict.is_expected else f"UNEXPECTED: {verdict.text}")
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def print_count(cells: Cells) -> None:
    real = [row["search"] for (bug, case), row in cells.items() if case.fails and not bug.model]
    skipped = sum(verdict.text.startswith("skipped") for verdict in real)
    found = sum(verdict.is_expected for verdict in real) - skipped
    print(f"found {found} of {len(real)} real bugs again; {skipped} skipped", file=sys.stderr)


def main(arguments: argparse.Namespace) -> int:
    cells: Cells = {(bug, case): {} for bug in chosen_bugs(arguments) for case in bug.cases}
    trials = []
    for bug, case in cells:
        try:
            prefix = prefix_for(case, arguments.environments.resolve())
            trials.append(Trial(bug, case, prefix, arguments.build.resolve()))
        except Unavailable as reason:
            cells[bug, case] = dict.fromkeys(COLUMNS, Verdict(f"skipped: {reason}"))
    run_trials(trials, arguments, cells)
    print_table(cells, [arguments.only] if arguments.only else list(COLUMNS))
    if arguments.only != "replay":
        print_count(cells)
    if not trials:
        raise BadInput("nothing was tried")
    return int(not all(each.is_expected for row in cells.values() for each in row.values()))


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except (BadInput, OSError) as error:
        print(f"ci/repro: {error}", file=sys.stderr)
        sys.exit(2)
