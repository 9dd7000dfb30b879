"""Scripts and docstrings as examples."""

import builtins
import doctest
import functools
import linecache
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorsan.recording.examples import Batch, Example
from tensorsan.recording.public_names import PublicNames, text_attribute
from tensorsan.recording.rewriting import compile_example

# Names that docstrings use without importing them.
_CUSTOMARY = {"np": "numpy", "pd": "pandas", "nn": "torch.nn", "F": "torch.nn.functional"}


def script_examples(batch: Batch) -> list[Example]:
    def run(_: Example | None) -> None:
        path = Path(batch.path)
        main = sys.modules["__main__"] = ModuleType("__main__")
        main.__file__ = batch.path
        sys.argv = [batch.path]
        sys.path.insert(0, str(path.parent))
        exec(compile_example(path.read_bytes(), batch.path), vars(main))

    return [Example(batch.label, run)]


def docstrings(names: PublicNames) -> dict[str, str]:
    """Those that hold examples, by the qualified name of what they describe."""
    found: dict[str, str] = {}
    described = {names.module: sys.modules[names.module]} | names.objects | names.members()
    for name, value in sorted(described.items()):
        text = text_attribute(value, "__doc__")
        if ">>>" in text:
            found.setdefault(text, name)
    return {name: text for text, name in found.items()}


def _run_docstring(name: str, text: str, _: Example | None) -> str | None:
    home = name
    while home not in sys.modules:
        home = home.rpartition(".")[0]
    package = name.partition(".")[0]
    scope: dict[str, Any] = {
        **{short: sys.modules[full] for short, full in _CUSTOMARY.items() if full in sys.modules},
        **{key: value for key, value in vars(sys.modules[home]).items() if key[0] != "_"},
        package: sys.modules[package],
        "__name__": "__main__",
    }
    # A docstring that says `max` means the builtin, even in a module that has its own.
    scope = {
        key: value for key, value in scope.items() if key[0] == "_" or key not in vars(builtins)
    }
    # A package's own short name, as in `bn.nanmean(x)`.
    for short, member in re.findall(r">>> .*?\b([a-z]{2,4})\.(\w+)\(", text):
        if member in vars(sys.modules[package]):
            scope.setdefault(short, sys.modules[package])
    failure = None
    # The parser refuses the directives of a package's own.
    examples = doctest.DocTestParser().get_examples(re.sub(r"# *doctest:.*", "", text))
    for number, example in enumerate(examples):
        filename = f"<{name}, example {number}>"
        linecache.cache[filename] = (0, None, example.source.splitlines(True), filename)
        try:
            exec(compile_example(example.source, filename), scope)
        except Exception as error:
            # What follows seldom needs the statement that failed, which is mostly a plot.
            if example.exc_msg is None:
                failure = failure or f"{type(error).__name__}: {error}"
    return failure


def docstring_examples(batch: Batch, texts: dict[str, str]) -> list[Example]:
    return [
        Example(f"docstring of {name}", functools.partial(_run_docstring, name, texts[name]))
        for name in batch.members
        if name in texts
    ]
