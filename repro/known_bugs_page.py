"""Rewrites the table in docs/upstream-bugs.md from harness/known-bugs.json."""

import re
from pathlib import Path
from typing import Any

from catalogue import known_bugs

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/upstream-bugs.md"
START = "<!-- Written by repro/known_bugs_page.py from harness/known-bugs.json. -->\n"
END = "<!-- End of the written part. -->\n"


def escaped(text: str) -> str:
    """Markdown would take `__dlpack__` for bold type, and a bar for the end of a cell."""
    return re.sub(r"(?<![`\w])__\w+__(?!`)", r"`\g<0>`", text).replace("|", r"\|")


def row(bug: dict[str, Any]) -> str:
    cells = (
        f"[{bug['name']}](../repro/{bug['name']}/confirm.py)",
        escaped(bug["title"]),
        f"{bug['from']} to before {bug['until']}",
        f"[report]({bug['link']})" if bug["link"] else "none found",
    )
    return f"| {' | '.join(cells)} |\n"


def table(bugs: list[dict[str, Any]]) -> str:
    reported = sum(bool(bug["link"]) for bug in bugs)
    return (
        f"The list has {len(bugs)} bugs. We found an upstream report for {reported} of them.\n\n"
        "| Bug | What happens | Versions | Upstream |\n|---|---|---|---|\n"
        + "".join(map(row, sorted(bugs, key=lambda bug: bug["name"])))
    )


def current_page() -> str:
    """The page as it should be."""
    before, start, rest = PAGE.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise SystemExit(f"{PAGE} must have these two lines around its table:\n{START}{END}")
    return f"{before}{START}\n{table(known_bugs())}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
