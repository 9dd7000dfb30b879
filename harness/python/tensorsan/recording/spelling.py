"""Writes the arguments of a call as the Python source that a person would write for them."""

import ctypes
import enum
import functools
import io
import keyword
import math
import os
import pickle
import re
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from tensorsan.recording.arrays import Array, as_array, as_list_array, is_tensor
from tensorsan.recording.callbacks import spell_callback
from tensorsan.recording.calls import MOST_CALLS, Call, Unrecordable, placeholder, printable
from tensorsan.recording.containers import spell_container
from tensorsan.recording.public_names import Name, PublicNames, text_attribute
from tensorsan.recording.tracking import Files, Objects, Tracked

_MOST_ITEMS = 32
_MOST_ARRAYS = 64
_LONGEST_TEXT = 400
_LARGEST_PICKLE = 128 * 1024
_DEEPEST = 8
# Parameters whose lists of integers describe an array and are not one.
_DESCRIBES_ARRAY = re.compile(
    r"shape|size|ax[ie]s|dim|stride|pad|origin|dilation|reps|repeats|perm|chunks|order|^s$"
)
_GENERATORS = {
    ("numpy", "Generator"): ("numpy.random", "default_rng(0)"),
    ("numpy", "RandomState"): ("numpy.random", "RandomState(0)"),
    ("torch", "Generator"): ("torch", "Generator().manual_seed(0)"),
    ("random", "Random"): ("random", "Random(0)"),
}


@dataclass
class Context:
    """What one process knows about the objects that its examples pass around."""

    names: PublicNames
    objects: Objects
    files: Files
    # A replay cannot import these.
    example_modules: set[str]


class _Pickler(pickle.Pickler):
    """Refuses what a replay could not load, and stops early on what is too large."""

    def __init__(self, example_modules: set[str]) -> None:
        self.data = bytearray()
        self._example_modules = example_modules
        super().__init__(self, protocol=4)

    def write(self, data: Any) -> None:
        self.data += data
        if len(self.data) > _LARGEST_PICKLE:
            raise Unrecordable("an argument is too large to store")

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (type, FunctionType)) and value.__module__ in self._example_modules:
            raise Unrecordable(f"an argument needs {value.__name__}, which the example defines")
        size = getattr(value, "nbytes", 0) if hasattr(type(value), "__dlpack__") else 0
        if size > _LARGEST_PICKLE:
            raise Unrecordable("an argument is too large to store")
        return NotImplemented


def _is_address(number: int) -> bool:
    if not 2**40 <= number < 2**47:
        return False
    with open("/proc/self/maps") as mappings:
        spans = (line.partition(" ")[0].split("-") for line in mappings)
        return any(int(start, 16) <= number < int(end, 16) for start, end in spans)


def _float(value: float) -> str:
    return repr(value) if math.isfinite(value) else f"float('{value}')"


def _complex(value: complex) -> str:
    if math.isfinite(value.real) and math.isfinite(value.imag):
        return repr(value)
    return f"complex({_float(value.real)}, {_float(value.imag)})"


class Speller:
    """Fills in one call's arrays, integers and objects as it spells them."""

    def __init__(self, context: Context, call: Call) -> None:
        self._context = context
        self._call = call
        self._depth = 0
        self._varies_integers = True
        self.used: list[Tracked] = []
        self.strings: list[str] = []
        self.paths: list[str] = []

    def module(self, name: str) -> str:
        self._call.imports.add(name)
        return name

    def public(self, name: Name) -> str:
        self._call.imports.update(name.imports)
        return name.qualified

    def arguments(self, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        spelled = [
            self.spell(value, name, is_first=index == 0)
            for index, (name, value) in enumerate(zip(names, args, strict=False))
        ]
        for name, value in kwargs.items():
            is_plain = name.isidentifier() and not keyword.iskeyword(name)
            source = self.spell(value, printable(name))
            spelled.append(f"{name}={source}" if is_plain else f"**{{{name!r}: {source}}}")
        return ", ".join(spelled)

    def subscript(self, key: Any, name: str = "index") -> str:
        if type(key) is tuple and len(key) > 1:
            parts = [
                (self.spell if type(part) is tuple else self.subscript)(part, f"{name}[{index}]")
                for index, part in enumerate(key)
            ]
            return ", ".join(parts)
        if type(key) is not slice:
            return self.spell(key, name)
        bounds = [(part, getattr(key, part)) for part in ("start", "stop", "step")]
        parts = ["" if x is None else self.spell(x, f"{name}.{part}") for part, x in bounds]
        return ":".join(parts).removesuffix(":")

    def literal(self, value: Any, name: str) -> str:
        """With its integers written out, for what is not an argument in its own right."""
        varied, self._varies_integers = self._varies_integers, False
        try:
            return self.spell(value, name)
        finally:
            self._varies_integers = varied

    def part(self, value: Any, name: str) -> str:
        """An array whose sizes and values a container ties to those of others."""
        array = as_array(value, name)
        if array is None:
            return self.pickled(value)
        array.structural = True
        return self._array(array)

    def pickled(self, value: Any) -> str:
        pickler = _Pickler(self._context.example_modules)
        try:
            pickler.dump(value)
            pickle.loads(pickler.data)
        except Unrecordable:
            raise
        except Exception as error:
            raise Unrecordable(f"a {type(value).__name__} cannot be pickled") from error
        if self._context.files.is_named_in(bytes(pickler.data)):
            raise Unrecordable(f"a {type(value).__name__} refers to a temporary file")
        self._call.objects.append(bytes(pickler.data))
        return placeholder("c", len(self._call.objects) - 1)

    def spell(self, value: Any, name: str, is_first: bool = False) -> str:
        if self._depth > _DEEPEST:
            raise Unrecordable("an argument is nested too deeply")
        self._depth += 1
        try:
            return (
                self._scalar(value, name)
                or self._array_or_container(value, name, is_first)
                or self._named(value)
                or self._result(value)
                or self._other(value, name)
            )
        finally:
            self._depth -= 1

    def _scalar(self, value: Any, name: str) -> str | None:
        kind = type(value)
        if value is None or kind is bool or kind is range or (kind is bytes and len(value) < 2):
            return repr(value)
        if value is Ellipsis:
            return "..."
        if kind is int:
            return self._integer(value, name)
        if kind is float:
            return _float(value)
        if kind is complex:
            return _complex(value)
        if kind is str:
            return self._text(value)
        if (
            kind is bytes
            and b"/" in value[:1024]
            and self._context.files.is_path(os.fsdecode(value[:1025]))
        ):
            return f"{self._text(os.fsdecode(value))}.encode()"
        if isinstance(value, os.PathLike):
            self.paths.append(os.fsdecode(value))
            return f"{self.module('pathlib')}.Path({placeholder('p', len(self.paths) - 1)})"
        numpy = sys.modules.get("numpy")
        if numpy is not None and isinstance(value, numpy.generic):
            if value.dtype.kind in "SU":
                return self.spell(value.item(), name)
            if value.dtype.kind in "biufc" and type(value.item()) is not kind:
                scalar = "bool_" if value.dtype.kind == "b" else value.dtype.name
                return f"{self.module('numpy')}.{scalar}({self.spell(value.item(), name)})"
        return None

    def _integer(self, value: int, name: str) -> str:
        if _is_address(value):
            raise Unrecordable("it takes an address, and not the array itself")
        if not self._varies_integers or not -(2**63) <= value < 2**63:
            return repr(value)
        self._call.integers.append((name, value))
        return f"n{len(self._call.integers) - 1}"

    def _text(self, value: str) -> str:
        if self._context.files.is_path(value):
            self.paths.append(value)
            return placeholder("p", len(self.paths) - 1)
        self.strings.append(value)
        return repr(value) if len(value) <= _LONGEST_TEXT else self.pickled(value)

    def _array(self, array: Array) -> str:
        arrays = self._call.arrays
        for index, other in enumerate(arrays):
            if other.value is array.value:
                other.structural |= array.structural
                return placeholder("a", index)
        if len(arrays) == _MOST_ARRAYS:
            raise Unrecordable(f"it takes more than {_MOST_ARRAYS} arrays")
        arrays.append(array)
        return placeholder("a", len(arrays) - 1)

    def _array_or_container(self, value: Any, name: str, is_first: bool) -> str | None:
        kind = type(value)
        if kind in (bytes, bytearray) and (result := self._result(value)):
            return result
        if array := as_array(value, name):
            return self._array(array)
        if kind is list or kind is tuple or (kind.__name__, kind.__module__) == ("Size", "torch"):
            return self._sequence(value, name, is_first)
        if kind is dict and len(value) <= _MOST_ITEMS:
            entries = [
                f"{self.literal(key, name)}: {self.spell(item, printable(f'{name}[{key!r}]'))}"
                for key, item in value.items()
            ]
            return f"{{{', '.join(entries)}}}"
        if kind is set and 0 < len(value) <= _MOST_ITEMS:
            return f"{{{', '.join(sorted(self.literal(item, name) for item in value))}}}"
        if kind is slice:
            parts = [
                self.spell(getattr(value, p), f"{name}.{p}") for p in ("start", "stop", "step")
            ]
            return f"slice({', '.join(parts)})"
        return spell_container(self, value, name)

    def _sequence(self, value: Any, name: str, is_first: bool) -> str:
        is_list = type(value) is list
        array = as_list_array(value, name) if is_list or len(value) > 8 else None
        if array is not None and self._varies_integers:
            is_description = array.dtype in ("int64", "bool") and len(array.shape) == 1
            if _DESCRIBES_ARRAY.search(name) and array.dtype == "int64":
                is_description = array.size <= 16 * array.itemsize
            elif len(value) > 4 or (
                (is_first or len(value) > 2) and not name.startswith("argument")
            ):
                is_description = False
            if not is_description:
                return self._array(array) if is_list else f"tuple({self._array(array)})"
        if len(value) > _MOST_ITEMS:
            return self.pickled(value)
        items = [self.spell(item, f"{name}[{index}]") for index, item in enumerate(value)]
        if is_list:
            return f"[{', '.join(items)}]"
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"

    def _named(self, value: Any) -> str | None:
        kind = type(value)
        root = text_attribute(kind, "__module__").partition(".")[0]
        if name := self._context.names.by_id.get(id(value)):
            return self.public(name)
        if (root, kind.__name__) in _GENERATORS:
            module, source = _GENERATORS[root, kind.__name__]
            return f"{self.module(module)}.{source}"
        if root == "torch" and kind.__name__ in ("dtype", "layout", "memory_format", "qscheme"):
            self.module("torch")
            return str(value)
        if root == "torch" and kind.__name__ == "device":
            return f"{self.module('torch')}.device({str(value)!r})"
        if root == "numpy" and isinstance(value, sys.modules["numpy"].dtype):
            if value.kind not in "biufcSUMmO" or value.metadata:
                return None
            text = value.name if value.isnative and value.kind in "biufcO" else value.str
            return f"{self.module('numpy')}.dtype({text!r})"
        if isinstance(value, ModuleType):
            is_importable = value.__name__ not in self._context.example_modules
            return self.module(value.__name__) if is_importable else None
        if isinstance(value, enum.Enum) or hasattr(kind, "__members__"):
            member = text_attribute(value, "name")
            if member.isidentifier() and not keyword.iskeyword(member):
                owner = self._named(kind)
                return owner and f"{owner}.{member}"
        return self._imported(value) if callable(value) else None

    def _imported(self, value: Any) -> str | None:
        """A class or function of another package, from the outermost module that has it."""
        name = text_attribute(value, "__name__")
        home = text_attribute(value, "__module__") or "numpy"  # Older ufuncs name no module.
        if home in self._context.example_modules:
            return None
        parts = (home.lstrip("_") if home in sys.stdlib_module_names else home).split(".")
        for module in (".".join(parts[: count + 1]) for count in range(len(parts))):
            if module in sys.modules and vars(sys.modules[module]).get(name) is value:
                return name if module == "builtins" else f"{self.module(module)}.{name}"
        return None

    def _result(self, value: Any) -> str | None:
        tracked = self._context.objects.find(value)
        if tracked is None or len(tracked.maker.needs() | self._call.needs()) > MOST_CALLS:
            return None
        if tracked.maker not in self._call.results:
            self._call.results.append(tracked.maker)
        self._call.history += tracked.history()
        self.used.append(tracked)
        return placeholder("r", self._call.results.index(tracked.maker)) + tracked.path

    def _other(self, value: Any, name: str) -> str:
        kind = type(value)
        if kind is FunctionType and (source := spell_callback(self, value)):
            return source
        if kind is functools.partial:
            names = [name] * (1 + len(value.args))
            arguments = self.arguments(names, (value.func, *value.args), value.keywords)
            return f"{self.module('functools')}.partial({arguments})"
        if isinstance(value, (ctypes._Pointer, ctypes.c_void_p)) or kind.__name__ == "_ctypes":
            raise Unrecordable("it takes an address, and not the array itself")
        if isinstance(value, ctypes._SimpleCData) and kind.__module__ == "ctypes":
            return f"{self.module('ctypes')}.{kind.__name__}({self.spell(value.value, name)})"
        if is_tensor(value) and value.device.type != "cpu":
            raise Unrecordable(f"it takes a tensor on the {value.device.type} device")
        if isinstance(value, io.IOBase):
            raise Unrecordable("it takes an open file")
        return self.pickled(value)
