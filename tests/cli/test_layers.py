"""Includes point one way."""

import graphlib
import re
from collections import defaultdict

from driver import ROOT


def part_of(path):
    folders = path.removeprefix("harness/").split("/")[:-1]
    return "/".join(folders[:2]) if folders[0] == "hunt" else folders[0]


def uses():
    graph = defaultdict(set)
    for folder in ("harness", "scenarios", "fuzzers"):
        for source in (ROOT / folder).rglob("*.[ch]pp"):
            part = part_of(str(source.relative_to(ROOT)))
            included = re.findall(r'^#include "(.+/.+)"', source.read_text(), re.M)
            graph[part] |= set(map(part_of, included)) - {part}
    return graph


def test_no_two_parts_need_each_other():
    order = list(graphlib.TopologicalSorter(uses()).static_order())
    assert order.index("program") < order.index("supervisor") < order.index("cli")


def test_the_supervisor_never_includes_what_runs_tested_code():
    graph = uses()
    for part in ("cli", "report", "supervisor", "export", "hunt/driver"):
        assert not graph[part] & {"worker", "runtimes", "server", "fuzzers", "julia", "cuda"}, part
