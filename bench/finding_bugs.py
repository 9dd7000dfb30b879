"""Which tool finds which bug, and how soon: the median over several seeds."""

import math
import re
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from targets import Target, Wanted
from tools import Missing, Outcome, run_tool, tools_for

TOOLS = ("tensorsan", "loop", "hypothesis", "atheris", "netlib")


@dataclass
class Score:
    medians: dict[str, float] = field(default_factory=dict)  # Infinite if most seeds miss it.
    unexplained: set[str] = field(default_factory=set)
    minimized_in: list[float] = field(default_factory=list)


def _pattern(tool: str, bug: Wanted) -> str:
    return bug.signature if tool == "tensorsan" else bug.symptom


def _time_to(pattern: str, outcome: Outcome, seconds: float) -> float:
    times = (after for what, after in outcome.failures if re.search(pattern, what))
    return min((after for after in times if after <= seconds), default=math.inf)


def score(tool: str, target: Target, seeds: int, seconds: float) -> Score:
    times: dict[Wanted, list[float]] = {bug: [] for bug in target.bugs}
    result = Score()
    for seed in range(1, 2 if tool == "netlib" else seeds + 1):
        outcome = run_tool(tool, target, seed, seconds)
        result.minimized_in += outcome.minimized_in
        for bug, each in times.items():
            each.append(_time_to(_pattern(tool, bug), outcome, seconds))
        for what, _ in outcome.failures:
            if not any(re.search(_pattern(tool, bug), what) for bug in times):
                result.unexplained.add(what)
        # More seeds cannot change a median that is a miss already.
        if times and all(2 * each.count(math.inf) >= seeds for each in times.values()):
            break
    result.medians = {bug.name: statistics.median(each) for bug, each in times.items()}
    print(tool, target.group, result.medians, *sorted(result.unexplained), file=sys.stderr)
    return result


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def _summary(medians: list[float]) -> str:
    found = [median for median in medians if median < math.inf]
    if not found:
        return "0" if medians else ""
    return f"{len(found)} in {statistics.median(found):.2f} s"


def _print_tables(times: dict[tuple[str, str], dict[str, float]]) -> None:
    def cell(median: float | None) -> str:
        return "" if median is None else "missed" if median == math.inf else f"{median:.2f} s"

    print_head("Bug", *TOOLS)
    for (group, name), row in times.items():
        print_row(f"{group}: {name}", *(cell(row.get(tool)) for tool in TOOLS))
    print_head("Found, and the median time", "Of", *TOOLS)
    for group in (*dict.fromkeys(group for group, _ in times), "all"):
        rows = [row for (its, _), row in times.items() if group in (its, "all")]
        columns = ([row[tool] for row in rows if tool in row] for tool in TOOLS)
        print_row(group, len(rows), *map(_summary, columns))
    print()
    for (_, name), row in times.items():
        best = min(row, key=row.__getitem__)
        if row[best] < math.inf and row[best] + 0.5 < row["tensorsan"]:
            print(f"{best} wins on {name}: {cell(row[best])} against {cell(row['tensorsan'])}")


def compare(targets: list[Target], seeds: int, seconds: dict[bool, float], at_once: int) -> bool:
    """`seconds` is by whether the target is real. False if a tool failed a correct library."""

    def play(tool: str, target: Target) -> Score | None:
        try:
            return score(tool, target, seeds, seconds[target.group == "real"])
        except Missing as reason:
            print(f"skipped {tool}: {reason}")
            return None

    matches = [(tool, target) for target in targets for tool in tools_for(target)]
    with ThreadPoolExecutor(at_once) as pool:
        scores = list(pool.map(lambda match: play(*match), matches))
    times: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    triages, is_sound = [], True
    for (tool, target), result in zip(matches, scores, strict=True):
        if result is None:
            continue
        for name, median in result.medians.items():
            times[target.group, name][tool] = median
        if not target.bugs and result.unexplained:
            print(f"FALSE ALARM: {tool} on the correct {target.group}: {result.unexplained}")
            is_sound = False
        elif tool != "tensorsan" and result.unexplained:
            print(f"{tool} also met, beside {target.bugs[0].name}: {sorted(result.unexplained)}")
        if tool == "tensorsan" and target.group == "real":
            triages += result.minimized_in
    _print_tables(times)
    if triages:
        print(
            f"tensorsan confirmed, minimised and measured {len(triages)} real findings in a median"
            f" of {statistics.median(triages):.2f} s; {sum(each > 5 for each in triages)} took over"
            f" 5 s, and the slowest {max(triages):.1f} s"
        )
    return is_sound
