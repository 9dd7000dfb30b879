"""Which tool finds which bug, at what cost, and how many of its findings are real."""

import functools
import math
import re
import resource
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from tables import print_head, print_row
from targets import PEER_SYMPTOMS, REAL, Target, Wanted
from tools import TOOLS, Failure, Missing, prepare, run_tool, tools_for


@dataclass
class Score:
    """Of one tool on one target, over all seeds."""

    medians: dict[str, float] = field(default_factory=dict)  # Infinite if most seeds miss it.
    finds: int = 0
    cpu_seconds: float = 0
    findings: int = 0
    unexplained: list[str] = field(default_factory=list)  # Those that are not shown to be real.


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _symptom_of(failure: Failure) -> str:
    return next(
        (name for name, words in PEER_SYMPTOMS.items() if re.search(words, failure.what)), ""
    )


def score(tool: str, target: Target, seeds: int, seconds: float) -> Score:
    @functools.cache
    def failures_when_fixed(name: str, seed: int) -> set[str]:
        return {each.what for each in run_tool(tool, target.fixed[name], seed, seconds).failures}

    def is_credited(failure: Failure, bug: Wanted, seed: int) -> bool:
        if tool == "tensorsan" or target.group != REAL:
            return failure.known == bug.name or bool(re.search(bug.signature, failure.what))
        if name := _symptom_of(failure):
            return name == bug.name
        return bug.name in target.fixed and failure.what not in failures_when_fixed(bug.name, seed)

    prepare(tool, target)
    times: dict[str, list[float]] = defaultdict(list)
    result = Score()
    for seed in range(1, seeds + 1):
        started = _children_seconds()
        failures = run_tool(tool, target, seed, seconds).failures
        result.cpu_seconds += _children_seconds() - started
        result.findings += len(failures)
        unexplained = {each for each in failures if not each.known and not _symptom_of(each)}
        for bug in target.bugs:
            credited = [each for each in failures if is_credited(each, bug, seed)]
            unexplained -= set(credited)
            result.finds += bool(credited)
            times[bug.name].append(min((each.after for each in credited), default=math.inf))
        result.unexplained += [each.what for each in unexplained]
    result.medians = {name: statistics.median(each) for name, each in times.items()}
    print(tool, target.group, result.medians, *result.unexplained, file=sys.stderr, flush=True)
    return result


def _play(tool: str, target: Target, seeds: int, seconds: float) -> Score | Missing:
    try:
        return score(tool, target, seeds, seconds)
    except Missing as reason:
        return reason


def _print_bugs(scores: list[tuple[str, Target, Score]], tools: list[str]) -> None:
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for tool, target, result in scores:
        for name, median in result.medians.items():
            rows[f"{target.group}: {name}"][tool] = (
                "missed" if median == math.inf else f"{median:.2f} s"
            )
    print_head("Bug", *tools)
    for name, row in rows.items():
        print_row(name, *(row.get(tool, "") for tool in tools))


def _print_totals(scores: list[tuple[str, Target, Score]], tools: list[str]) -> None:
    print_head("Bugs", "Tool", "Found", "CPU minutes", "Bugs a CPU minute", "Findings shown real")
    for group in dict.fromkeys(target.group for _, target, _ in scores):
        for tool in tools:
            own = [result for its, target, result in scores if (its, target.group) == (tool, group)]
            medians = [median for result in own for median in result.medians.values()]
            if not medians:
                continue
            found = sum(median < math.inf for median in medians)
            minutes = sum(result.cpu_seconds for result in own) / 60
            rate = sum(result.finds for result in own) / minutes
            findings = sum(result.findings for result in own)
            real = findings - sum(len(result.unexplained) for result in own)
            cells = (f"{found} of {len(medians)}", f"{minutes:.1f}", f"{rate:.1f}")
            print_row(group, tool, *cells, f"{real} of {findings}")


def compare(
    targets: list[Target], tools: list[str], seeds: int, seconds: dict[bool, float], at_once: int
) -> bool:
    """`seconds` is by whether the target is real. False if a tool failed a correct library."""
    matches = [(tool, each) for each in targets for tool in tools_for(each) if tool in tools]
    # In processes, since processor time is counted for all of a process's children together.
    with ProcessPoolExecutor(at_once) as pool:
        played = [
            pool.submit(_play, tool, each, seeds, seconds[each.group == REAL])
            for tool, each in matches
        ]
    scores, skips, is_sound = [], set(), True
    for (tool, target), future in zip(matches, played, strict=True):
        if isinstance(result := future.result(), Missing):
            skips.add(f"skipped {tool}: {result}")
            continue
        scores.append((tool, target, result))
        if result.unexplained and not target.bugs:
            print(f"FALSE ALARM: {tool} on the correct {target.group}: {result.unexplained}")
            is_sound = False
        elif result.unexplained:
            print(f"{tool} also met, beside {target.bugs[0].name}: {sorted(result.unexplained)}")
    for line in sorted(skips):
        print(line)
    used = [tool for tool in TOOLS if any(tool == its for its, _, _ in scores)]
    _print_bugs(scores, used)
    _print_totals(scores, used)
    return is_sound
