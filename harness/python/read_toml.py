"""Prints a TOML file as JSON, for the supervisor; or an object with an `error`."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path


def read(path: str) -> object:
    for name in ("tomllib", "tomli"):
        if importlib.util.find_spec(name) is not None:
            return importlib.import_module(name).loads(Path(path).read_bytes().decode("utf-8-sig"))
    raise ValueError("Python 3.10 needs the package tomli to read it")


try:
    print(json.dumps({"document": read(sys.argv[1])}, default=str))
except (OSError, ValueError) as error:
    print(json.dumps({"error": str(error)}))
