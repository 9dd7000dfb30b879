"""Runs a recording unchanged, in plain Python: the reference for what the format means."""

import array
import base64
import importlib
import pickle
import struct
import sys
from typing import Any

from tensorsan.adapter import STRUCT_CODES


def _nested(items: list[Any], shape: list[int]) -> list[Any]:
    if len(shape) == 1:
        return items
    step = len(items) // shape[0]
    return [_nested(items[row * step : (row + 1) * step], shape[1:]) for row in range(shape[0])]


def make_array(stored: dict[str, Any]) -> Any:
    data, dtype, shape = base64.b64decode(stored["data"]), stored["dtype"], stored["shape"]
    library = stored["library"]
    if library == "numpy":
        numpy = importlib.import_module("numpy")
        return numpy.frombuffer(data, dtype).reshape(shape).copy(stored["order"])
    if library == "torch":
        torch = importlib.import_module("torch")
        tensor = torch.empty(shape, dtype=getattr(torch, dtype))
        if data:
            tensor = torch.frombuffer(bytearray(data), dtype=tensor.dtype).reshape(shape).clone()
        if stored["order"] == "F":
            reverse = list(reversed(range(len(shape))))
            tensor = tensor.permute(reverse).contiguous().permute(reverse)
        return tensor.requires_grad_(stored["requires_grad"])
    if library == "list" and dtype == "complex128":
        return _nested([complex(*parts) for parts in struct.iter_unpack("dd", data)], shape)
    if library == "list":
        return _nested([x for (x,) in struct.iter_unpack(STRUCT_CODES[dtype], data)], shape)
    if library == "array":
        return array.array(STRUCT_CODES[dtype], data)
    return bytearray(data) if library == "bytearray" else data


def replay(recording: dict[str, Any]) -> list[Any]:
    """The result of each call, or what it raised if it also raised when it was recorded."""
    scope: dict[str, Any] = {}
    sys.path[1:1] = [path for path in recording.get("paths", ()) if path not in sys.path]
    for module in recording["imports"]:
        scope[module.partition(".")[0]] = __import__(module)
    for number, pickled in enumerate(recording["objects"]):
        scope[f"c{number}"] = pickle.loads(base64.b64decode(pickled))
    for number, stored in enumerate(recording["arrays"]):
        scope[f"a{number}"] = make_array(stored)
    results = []
    for number, call in enumerate(recording["calls"]):
        scope.update({f"n{at}": integer["value"] for at, integer in enumerate(call["integers"])})
        try:
            scope[f"r{number}"] = eval(call["source"], scope)
        except Exception as error:
            if type(error).__name__ != call["raised"]:
                raise
            scope[f"r{number}"] = error
        results.append(scope[f"r{number}"])
    return results
