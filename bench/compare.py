"""Measures tensorsan beside its peers. Exits 1 if a tool fails a library that is correct."""

import argparse
import sys

from costs import compare_costs, compare_rates, compare_scales
from finding_bugs import compare
from measure import BUILD
from targets import planted_targets, real_targets
from tools import TOOLS

PARTS = ("planted", "real", "costs", "rates", "scaling")


def main() -> int:
    parser = argparse.ArgumentParser("ci/bench", description=__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, action="append", help="this part; may be repeated")
    add("--bug", action="append", default=[], metavar="NAME", help="this bug; may be repeated")
    add("--tool", choices=TOOLS, action="append", help="this tool on the bugs; may be repeated")
    add("--seeds", type=int, default=1, help="for each bug and tool (default: 1)")
    add("--planted-time", type=float, default=3, metavar="SECONDS", help="for each fault (3)")
    add("--time", type=float, default=20, metavar="SECONDS", help="for each real library (20)")
    add("--at-once", type=int, default=1, metavar="N", help="searches side by side (default: 1)")
    options = parser.parse_args()
    if min(options.seeds, options.planted_time, options.time, options.at_once) <= 0:
        parser.error("counts and times must be above 0")
    parts = options.only or (PARTS[:2] if options.bug else PARTS)

    targets = planted_targets(BUILD) if "planted" in parts else []
    if options.bug:
        targets = [each for each in targets if any(bug.name in options.bug for bug in each.bugs)]
    if "real" in parts:
        targets += real_targets(BUILD, BUILD.parent / "versions", options.bug)
    for name in set(options.bug) - {bug.name for target in targets for bug in target.bugs}:
        parser.error(f"no bug to compare on is called {name}")
    seconds = {False: options.planted_time, True: options.time}
    tools = options.tool or list(TOOLS)
    is_sound = not targets or compare(targets, tools, options.seeds, seconds, options.at_once)
    if "costs" in parts:
        compare_costs(options.time / 2)
    if "rates" in parts:
        compare_rates(options.time / 2)
    if "scaling" in parts:
        compare_scales(options.time / 2)
    return int(not is_sound)


if __name__ == "__main__":
    sys.exit(main())
