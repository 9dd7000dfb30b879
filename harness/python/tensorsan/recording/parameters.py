"""The names of a callable's positional parameters, by which findings refer to arguments."""

import inspect
import re
import sys
from typing import Any

from tensorsan.recording.public_names import text_attribute

_BRACKETS = re.compile(r"\([^()]*\)|(?<=\w)\[[^\[\]]*\]")


def _from_docstring(function: object, name: str) -> list[str]:
    """pybind11, nanobind, f2py, OpenCV and PyTorch begin a docstring with the signature."""
    text = text_attribute(function, "__doc__")[:2000]
    if isinstance(function, type):
        text = text_attribute(function.__init__, "__doc__")[:2000] + "\n" + text  # type: ignore[misc]
    opening = rf"^[\w ,.=]*\b(?:{re.escape(name)}|__init__)\("
    found = re.search(rf"{opening}((?:.*,\n)*.*)\)", text, re.MULTILINE)
    if found is None:
        return []
    listing, count = found[1].partition(") ->")[0], 1
    while count:
        listing, count = _BRACKETS.subn("", listing)
    names = []
    for entry in listing.split(","):
        word = re.match(r"[\s\[]*(\*|\w*)", entry)
        assert word is not None
        if word[1] == "*":
            break
        if word[1] not in ("", "self"):
            names.append(word[1])
    return names


def positional_names(function: Any, name: str) -> list[str]:
    """As many as are known. `name` is the callable's own, unqualified."""
    try:
        if type(function).__module__ == "torch._ops":
            schema = getattr(function, "default", function)._schema
            return [argument.name for argument in schema.arguments]
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except Exception:
        names = []
    names = names or _from_docstring(function, name)
    if not names and text_attribute(function, "__module__") == "torch":
        operator = getattr(sys.modules["torch"].ops.aten, name, None)
        return positional_names(operator, name) if hasattr(operator, "default") else []
    # What pybind11 and nanobind call a parameter that was given no name.
    return [] if names and re.fullmatch(r"arg\d*", names[0]) else names
