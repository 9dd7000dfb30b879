"""Lines of source code that remember their step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Line:
    text: str
    step: int = -1
    is_check: bool = False  # It is the oracle's, and not the step's own.


def lines_of(code: str, step: int = -1, is_check: bool = False) -> list[Line]:
    return [Line(text, step, is_check) for text in code.split("\n")] if code else []


def indented(lines: Iterable[Line], blanks: int = 4) -> list[Line]:
    return [replace(line, text=" " * blanks * bool(line.text) + line.text) for line in lines]


def block(head: str, body: list[Line], step: int = -1) -> list[Line]:
    return [Line(head, step), *indented(body or [Line("pass", step)])]


def failing_line(lines: list[Line], step: int | None) -> int:
    """The position of the failing step's last call. Step -1 is the last release at the end."""
    own = [at for at, line in enumerate(lines) if line.step == step and not line.is_check]
    if step == -1:
        own = own[-1:]
    calls = [at for at in own if not lines[at].text.lstrip().startswith(("del ", "except ", "#"))]
    return (calls or own or [len(lines) - 1])[-1]
