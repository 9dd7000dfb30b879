"""What the tests of `tensorsan hunt` share."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

from driver import BUILD, ROOT, tensorsan

EXAMPLES = ROOT / "examples/hunt"
HUNTED = ROOT / "tests/hunted"
ONCE = ("--seed", 1, "--once")


def hunt(folder, *command, options=ONCE):
    return tensorsan(folder, "hunt", *options, "--", *command)


def only_finding(run, kind):
    assert run.status == 1, run.stdout + run.stderr
    [finding] = run.findings
    assert (finding["kind"], finding["known"]) == (kind, False), run.stdout
    return finding


def assert_pinned(finding, script, prefix=""):
    """Each line that is marked with a place's first word is the innermost line of such a place."""
    reported = {
        (place["what"].split()[0], place["stack"][0]["source"])
        for place in finding["places"]
        if place["stack"]
    }
    for number, line in enumerate(script.read_text().splitlines(), 1):
        if mark := re.search(rf"  (?:#|//) {prefix}(\w+)$", line):
            assert (mark[1], f"{script}:{number}") in reported


def assert_nothing_found(run):
    assert (run.status, run.findings) == (0, []), run.stdout + run.stderr


def run_suite(folder, *options, source=None):
    """Gives each test's JUnit element."""
    plugin = ("-p", "tensorsan.pytest_plugin", "-p", "no:cacheprovider", "--junitxml=results.xml")
    variables = {"PYTHONPATH": str(BUILD / "lib/tensorsan/python")}
    (folder / "suite.py").write_text(source or (HUNTED / "suite.py").read_text())
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "suite.py", *plugin, *options],
        cwd=folder,
        env={**os.environ, **variables, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    cases = list(ElementTree.parse(folder / "results.xml").iter("testcase"))
    failures = {case.get("name"): case.findtext("failure") for case in cases if len(case) > 0}
    return done, {name: text for name, text in failures.items() if text is not None}
