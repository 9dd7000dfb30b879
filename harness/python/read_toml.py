"""Gives the supervisor a TOML file as JSON, or an object with an `error`.

The answer goes to a descriptor of its own, since an interpreter may print warnings as it starts.
"""

import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path

_ANSWER = 3
# The parser needs memory by the square of a dotted key's length, so it must not see a long one.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){64}""")


def read(path: str) -> object:
    source = Path(path).read_bytes().decode("utf-8-sig")
    if _LONG_KEY.search(source):
        raise RecursionError
    for name in ("tomllib", "tomli"):
        if importlib.util.find_spec(name) is not None:
            return importlib.import_module(name).loads(source)
    raise ValueError("Python 3.10 needs the package tomli to read it")


def answer(path: str, *section: str) -> str:
    try:
        document = read(path)
        for name in section:
            document = document.get(name) if isinstance(document, dict) else None
        return json.dumps({"settings": document}, default=str, allow_nan=False)
    except UnicodeDecodeError as error:
        return json.dumps({"error": f"it is not UTF-8, as TOML must be: {error}"})
    except (OSError, ValueError) as error:
        return json.dumps({"error": str(error)})
    except RecursionError:
        return json.dumps({"error": "it is nested deeper than the limit of 32 levels"})


with open(_ANSWER, "w") as supervisor:
    supervisor.write(answer(*sys.argv[1:]))
