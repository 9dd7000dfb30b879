"""Finds the public name of each callable of the tested module.

Private functions have preconditions that their callers keep, so varying their arguments gives
false alarms. Only what has a public name is recorded.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

# Submodules that support a package's tests or its build.
_NOT_API = frozenset(
    {"tests", "test", "testing", "testutils", "conftest", "setup", "distutils", "f2py"}
)
_TORCH_OWN_OPERATORS = frozenset({"aten", "prim", "prims", "quantized", "profiler", "c10d"})


class Name(NamedTuple):
    qualified: str
    imports: tuple[str, ...]


def _is_public(path: str) -> bool:
    return not any(part.startswith("_") or part in _NOT_API for part in path.split(".") if part)


def text_attribute(value: object, name: str) -> str:
    """An attribute such as `__module__`, which native callables may lack or fail to give."""
    try:
        text = getattr(value, name)
    except Exception:
        return ""
    return text if isinstance(text, str) else ""


def _listed(module: ModuleType) -> set[str]:
    names = vars(module).get("__all__")
    return set(names) if isinstance(names, (list, tuple)) else set()


def _members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Lazily loaded members included, deprecated ones left out."""
    for name in sorted({*dir(module), *_listed(module)}, key=str):
        if not isinstance(name, str) or not name.isidentifier() or not _is_public(name):
            continue
        if name in vars(module):
            yield name, vars(module)[name]
            continue
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                value = getattr(module, name)
        except Exception:
            continue
        if not caught or isinstance(value, ModuleType):
            yield name, value


class PublicNames:
    def __init__(self, module: str, selects: Callable[[str], bool]) -> None:
        self.module = module
        self._package = module.partition(".")[0]
        self._selects = selects
        # By the object's id. `objects` keeps each alive, so that no id is reused.
        self.by_id: dict[int, Name] = {}
        self.objects: dict[str, Any] = {}
        self._walked: set[str] = set()
        self.modules_seen = 0
        self.refresh()

    def refresh(self) -> None:
        """Adds the submodules that were imported since the last time. No name ever changes."""
        best: dict[int, tuple[tuple[object, ...], Name, Any]] = {}
        waiting = [
            (path, module)
            for path, module in list(sys.modules.items())
            if path not in self._walked
            and (path == self.module or path.startswith(self.module + "."))
            and _is_public(path.removeprefix(self.module))
        ]
        while waiting:
            path, module = waiting.pop()
            if path in self._walked or not isinstance(module, ModuleType):
                continue
            self._walked.add(path)
            if type(module).__module__ in ("torch._ops", "torch._classes"):
                continue  # These make up a member for any name. `of_operator` names them.
            listed = _listed(module)
            importable = path
            while importable not in sys.modules:
                importable = importable.rpartition(".")[0]
            for name, value in _members(module):
                qualified = f"{path}.{name}"
                if issubclass(type(value), ModuleType):
                    home = text_attribute(value, "__name__")
                    is_alias = name in listed and path == self.module and self._is_own(home)
                    if home == qualified or is_alias:
                        waiting.append((qualified, value))
                elif id(value) not in self.by_id and self._offers(path, name, value, listed):
                    home = text_attribute(value, "__module__")
                    rank = (
                        not self._selects(qualified),
                        text_attribute(value, "__name__") != name,
                        bool(listed) and name not in listed,
                        not f"{home}.".startswith(f"{path}."),
                        path.count("."),
                        qualified,
                    )
                    if id(value) not in best or rank < best[id(value)][0]:
                        best[id(value)] = (rank, Name(qualified, (importable,)), value)
        for _, public, value in best.values():
            self._add(value, public)
        self.modules_seen = len(sys.modules)

    def _add(self, value: object, name: Name) -> None:
        self.by_id[id(value)] = name
        self.objects[name.qualified] = value

    def _is_own(self, module: str) -> bool:
        """Extensions often sit beside their package, as `_name` or `name_core`."""
        root = module.partition(".")[0]
        if root == self._package:
            return True
        is_companion = root.startswith(("_", f"{self._package}_"))
        return is_companion and root not in sys.stdlib_module_names and root[:2] != "__"

    def _offers(self, path: str, name: str, value: object, listed: set[str]) -> bool:
        """Whether a member is part of the module's interface, and not something that it uses."""
        if not callable(value):
            # A library that ctypes loaded: its functions are its attributes.
            return any(base.__name__ == "CDLL" for base in type(value).__mro__)
        if isinstance(value, type) and issubclass(value, BaseException):
            return False
        home = text_attribute(value, "__module__")
        if home == "typing" or type(value).__module__ in ("typing", "types", "__future__"):
            return False
        if not self._is_own(home):
            original = text_attribute(value, "__name__")
            root = (home or "numpy").partition(".")[0]
            if getattr(sys.modules.get(home or "numpy"), original, None) is value:
                is_common = root in sys.stdlib_module_names or root in ("numpy", "torch")
                return root == self._package or (name in listed and not is_common)
        # Native routines are often left out of `__all__` only to keep `import *` short.
        is_unlisted = bool(listed) and name not in listed and path != self.module
        return not (is_unlisted and isinstance(value, (FunctionType, type)))

    def owns(self, kind: type) -> bool:
        """Whether the methods of a type's instances are part of the module's interface."""
        if id(kind) in self.by_id:
            return True
        home = text_attribute(kind, "__module__")
        if not self._is_own(home) or _NOT_API.intersection(home.split(".")):
            return False
        if home.partition(".")[0] != self._package:
            # A private module beside the package counts only if the package exports from it.
            return any(text_attribute(o, "__module__") == home for o in self.objects.values())
        return f"{home}.".startswith(f"{self.module}.")

    def of_type(self, kind: type) -> str:
        """The name under which the methods of a type's instances are listed."""
        for base in kind.__mro__:
            if id(base) in self.by_id:
                return self.by_id[id(base)].qualified
        home = text_attribute(kind, "__module__")
        while home not in self._walked and home:
            home = home.rpartition(".")[0]
        return f"{home or self.module}.{kind.__name__}"

    def of_operator(self, operator: Any) -> Name | None:
        """The name of something in `torch.ops`, unless it is one of PyTorch's own."""
        namespace, _, name = str(operator).partition(".")
        if namespace in _TORCH_OWN_OPERATORS or self._package == "torch":
            return None
        self._add(operator, Name(f"torch.ops.{namespace}.{name}", ("torch", self.module)))
        return self.by_id[id(operator)]

    def members(self) -> dict[str, Any]:
        """The methods and properties of public classes, each under the class that brings it."""
        found: dict[str, Any] = {}
        classes = {name: kind for name, kind in self.objects.items() if isinstance(kind, type)}
        class_names = {base.__name__ for kind in classes.values() for base in kind.__mro__}
        for name, kind in classes.items():
            bases = {base.__name__ for base in kind.__mro__}
            for base in kind.__mro__:
                if base is not kind and (id(base) in self.by_id or not self.owns(base)):
                    break
                for key, member in vars(base).items():
                    # Some classes are filled with the methods of another.
                    definer = text_attribute(member, "__qualname__").rpartition(".")[0]
                    is_borrowed = definer in class_names and definer not in bases
                    if _is_public(key) and not is_borrowed and not isinstance(member, type):
                        found.setdefault(f"{name}.{key}", member)
        return found

    def functions(self) -> list[str]:
        """Every public callable that is selected, to tell which were never reached."""
        everything = (self.objects | self.members()).items()
        found = {name for name, x in everything if callable(x) or isinstance(x, classmethod)}
        if "torch" in sys.modules and self._package != "torch":
            for operator in sys.modules["torch"]._C._dispatch_get_all_op_names():
                namespace, _, name = operator.partition("::")
                if namespace == self._package:
                    found.add(f"torch.ops.{namespace}.{name.partition('.')[0]}")
        return sorted(filter(self._selects, found))
