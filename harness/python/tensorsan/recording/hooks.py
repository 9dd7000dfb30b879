"""The two functions that rewritten examples call. They pick out what concerns the tested module."""

import builtins
import functools
import operator
import re
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any

from tensorsan.recording.arrays import holds_array
from tensorsan.recording.capture import Target
from tensorsan.recording.public_names import text_attribute
from tensorsan.recording.recorder import Recorder, Site
from tensorsan.recording.rewriting import CALLEE_HOOK, OWNER_HOOK

_MOST_TYPES = 4096
_OPERATORS = ("OpOverloadPacket", "OpOverload")


def _site(function: str, depth: int) -> Site:
    frame = sys._getframe(depth + 1)
    return function, id(frame.f_code), frame.f_lasti


def _variables_named_in(expression: str, function: Any, caller: FrameType) -> dict[str, Any]:
    """numexpr and pandas look up an expression's arrays in their caller, unless given them."""
    code = function.__code__ if type(function) is FunctionType else None
    if code is None or "local_dict" not in code.co_varnames[: code.co_argcount]:
        return {}
    scope = {**caller.f_globals, **caller.f_locals}
    names = re.findall(r"\b\w+\b(?!\()", expression)
    return {"local_dict": {name: scope[name] for name in names if name in scope}}


class Hooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._names = recorder.context.names
        self._public = self._names.by_id
        self._objects = recorder.context.objects
        # For each type met: the name that its methods go by, or "" if it is not the module's.
        self._types: dict[type, str] = {}
        # The method that was last looked up, with its owner and name. Native bound methods do not
        # all tell these.
        self._method: tuple[Any, Any, str] | None = None

    def install(self) -> None:
        setattr(builtins, CALLEE_HOOK, self.callee)
        setattr(builtins, OWNER_HOOK, self.owner)

    def _type_name(self, kind: type) -> str:
        name = self._types.get(kind)
        if name is None:
            if len(self._types) > _MOST_TYPES:
                self._types.clear()
            is_example = kind.__module__ in self._recorder.context.example_modules
            is_skipped = is_example or issubclass(kind, (type, ModuleType, BaseException))
            # These are spelled as literals or plain arrays, which lack their methods.
            numpy = sys.modules.get("numpy")
            is_skipped |= numpy is not None and issubclass(kind, (numpy.generic, numpy.memmap))
            name = self._names.of_type(kind) if not is_skipped and self._names.owns(kind) else ""
            self._types[kind] = name
        return name

    def owner(self, value: Any) -> Any:
        try:
            if not self._types[type(value)] and id(value) not in self._public:
                return value
        except KeyError:
            self._type_name(type(value))
            return self.owner(value)
        except TypeError:  # Its metaclass made the type unhashable.
            return value
        return _Owner(self, value)

    def callee(self, function: Any) -> Any:
        if len(sys.modules) != self._names.modules_seen and not self._recorder.is_busy:
            self._names.refresh()
            self._types.clear()
        target = self._target(function)
        if target is None:
            return function
        site = _site(target.function, 1)
        if not self._recorder.looks_at(site):
            return function

        def recorded(*args: Any, **kwargs: Any) -> Any:
            if len(args) == 1 and type(args[0]) is str and "local_dict" not in kwargs:
                kwargs |= _variables_named_in(args[0], function, sys._getframe(1))
            return self._recorder.call(target, site, args, kwargs)

        return recorded

    def _target(self, function: Any) -> Target | None:
        method, self._method = self._method, None
        name = self._public.get(id(function))
        if name is not None:
            return Target(name.qualified, function, name)
        if method is not None and method[0] is function:
            return self._member(function, method[1], method[2])
        kind = type(function)
        if kind is FunctionType or kind is type:
            tracked = self._objects.find(function) if kind is FunctionType else None
            if tracked is None:
                return None
            return Target(
                f"{tracked.maker.function}.__call__", function, None, function, "__call__"
            )
        if kind.__name__ in _OPERATORS:
            name = self._names.of_operator(function)
            return name and Target(name.qualified, function, name)
        if "method" in kind.__name__:
            owner = getattr(function, "__self__", None)
            if owner is None or type(self.owner(owner)) is not _Owner:
                return None
            member = text_attribute(function, "__name__")
            return None if member.startswith("_") else self._member(function, owner, member)
        if type(self.owner(function)) is _Owner:
            return self._member(function, function, "__call__")
        return None

    def _member(self, run: Callable[..., Any], owner: Any, member: str) -> Target | None:
        kind = type(owner)
        is_named = id(owner) in self._public
        is_tracked = self._objects.find(owner) is not None
        # An instance of a private class counts only if a public call returned it.
        if not (is_named or is_tracked or any(id(base) in self._public for base in kind.__mro__)):
            return None
        if not (is_named or is_tracked) and (member == "__setattr__" or not hasattr(kind, member)):
            return None
        prefix = self._type_name(kind) or self._public[id(owner)].qualified
        return Target(f"{prefix}.{member}", run, None, owner, member)

    def use(self, run: Callable[..., Any], owner: Any, member: str, *args: Any) -> Any:
        """An operator or an assignment, recorded as a call of its special method."""
        target = (
            None if isinstance(owner, (type, tuple, dict)) else self._member(run, owner, member)
        )
        if target is None or not self._recorder.looks_at(site := _site(target.function, 2)):
            return run(*args)
        return self._recorder.call(target, site, args, {})

    def attribute(self, owner: Any, name: str) -> Any:
        if name.startswith("_"):
            return getattr(owner, name)
        is_computed = isinstance(getattr(type(owner), name, None), (property, GetSetDescriptorType))
        value = getattr(owner, name)
        if is_computed and holds_array(value, depth=1):
            # It is known to give an array only now, and is not evaluated a second time.
            target = self._member(lambda: value, owner, name)
            if target and self._recorder.looks_at(site := _site(target.function, 2)):
                target.is_property = True
                self._recorder.call(target, site, (), {})
        elif not self._type_name(type(value)):
            self._method = (value, owner, name) if callable(value) else None
        elif tracked := self._objects.find(owner):
            self._objects.add(value, tracked.maker, f"{tracked.path}.{name}", tracked)
        return value


_slot = object.__getattribute__


class _Owner:
    """Stands for an object of the tested module during one attribute access or operator."""

    __slots__ = ("_parts",)

    def __init__(self, hooks: Hooks, value: Any) -> None:
        object.__setattr__(self, "_parts", (hooks, value))

    def __getattribute__(self, name: str) -> Any:
        hooks, owner = _slot(self, "_parts")
        return hooks.attribute(owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        hooks, owner = _slot(self, "_parts")
        if name.startswith("_"):
            setattr(owner, name, value)
        else:
            hooks.use(functools.partial(setattr, owner), owner, "__setattr__", name, value)

    def __getitem__(self, key: Any) -> Any:
        hooks, owner = _slot(self, "_parts")
        return hooks.use(functools.partial(operator.getitem, owner), owner, "__getitem__", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        hooks, owner = _slot(self, "_parts")
        hooks.use(functools.partial(operator.setitem, owner), owner, "__setitem__", key, value)

    def __matmul__(self, other: Any) -> Any:
        hooks, owner = _slot(self, "_parts")
        return hooks.use(functools.partial(operator.matmul, owner), owner, "__matmul__", other)
