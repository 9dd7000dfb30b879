"""A file's folder says which process it runs in, and includes point one way."""

import graphlib
import re
from collections import defaultdict

import pytest

from driver import ROOT

MAY_INCLUDE = {
    "core": {"core"},
    "scenarios": {"core", "scenarios"},
    "supervisor": {"core", "scenarios", "supervisor"},
    "worker": {"core", "scenarios", "worker", "fuzzers"},
    "fuzzers": {"core", "scenarios", "worker", "fuzzers"},
}


def part_of(path):
    """Such as ("worker", "memory"), or ("scenarios",)."""
    folders = tuple(path.removeprefix("harness/").split("/")[:-1])
    return folders[:1] if folders[0] in ("scenarios", "fuzzers") else folders[:2]


def includes():
    for folder in ("harness", "scenarios", "fuzzers"):
        for source in (ROOT / folder).rglob("*.[ch]pp"):
            path = str(source.relative_to(ROOT))
            for included in re.findall(r'^#include "(.+/.+)"', source.read_text(), re.M):
                if not included.startswith("tensorsan/"):
                    yield path, included


def test_the_harness_has_one_folder_for_each_side():
    folders = {path.name for path in (ROOT / "harness").iterdir() if path.is_dir()}
    assert folders == {"core", "supervisor", "worker", "python"}


@pytest.mark.parametrize("side", MAY_INCLUDE)
def test_a_side_includes_only_what_runs_in_its_process(side):
    own = [pair for pair in includes() if part_of(pair[0])[0] == side]
    assert own
    assert [pair for pair in own if part_of(pair[1])[0] not in MAY_INCLUDE[side]] == []


def test_no_two_parts_need_each_other():
    graph = defaultdict(set)
    for source, included in includes():
        graph[part_of(source)] |= {part_of(included)} - {part_of(source)}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(("core", "program")) < order.index(("supervisor", "cli"))
