"""Rewrites the code of examples so that their calls can be seen.

Profiling hooks give no arguments and miss Cython, f2py, ufuncs and nanobind; wrapping a module's
functions misses their aliases. So `f(x)` becomes `CALLEE_HOOK(f)(x)`, and `x.a`, `x[i]` and `x @ y`
become `OWNER_HOOK(x).a` and so on. A hook returns whatever does not concern it unchanged, which
adds no frame: `super()`, `locals()` and code that inspects its caller keep working.
"""

import ast
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

# Both live in `builtins`. The trailing underscores keep them from being mangled in a class.
CALLEE_HOOK = "__tensorsan_callee__"
OWNER_HOOK = "__tensorsan_owner__"

# Patterns allow no calls, and annotations may be kept as text.
_UNTOUCHED_FIELDS = frozenset({"pattern", "annotation", "returns", "ctx", "op", "ops"})
_LOAD = ast.Load()


def _hooked(hook: str, node: ast.expr) -> ast.expr:
    place: dict[str, Any] = {
        "lineno": node.lineno,
        "col_offset": node.col_offset,
        "end_lineno": node.end_lineno,
        "end_col_offset": node.end_col_offset,
    }
    return ast.Call(ast.Name(hook, _LOAD, **place), [node], [], **place)


def _is_compiler(decorator: ast.expr) -> bool:
    """numba and its like compile a function's bytecode, and would not know the hooks."""
    if isinstance(decorator, ast.Call):
        decorator = decorator.func
    name = getattr(decorator, "attr", None) or getattr(decorator, "id", "")
    return name in ("jit", "njit", "vectorize", "guvectorize", "cfunc", "stencil", "compile")


def compile_example(source: str | bytes, filename: str) -> CodeType:
    tree = ast.parse(source, filename)
    modules = {
        (alias.asname or alias.name).partition(".")[0]
        for statement in tree.body
        if isinstance(statement, ast.Import)
        for alias in statement.names
    }
    # A loop of our own, since ast.NodeTransformer takes several times as long on a large suite.
    waiting: list[Any] = [tree]
    while waiting:
        node = waiting.pop()
        kind = type(node)
        if kind is ast.Constant or kind is ast.Name or not isinstance(node, ast.AST):
            continue
        if isinstance(node, ast.FunctionDef) and any(map(_is_compiler, node.decorator_list)):
            continue
        for name in node._fields:
            if name not in _UNTOUCHED_FIELDS:
                child = getattr(node, name, None)
                if type(child) is list:
                    waiting += child
                else:
                    waiting.append(child)
        if isinstance(node, ast.Call):
            node.func = _hooked(CALLEE_HOOK, node.func)
        elif isinstance(node, (ast.Attribute, ast.Subscript)):
            is_module = isinstance(node.value, ast.Name) and node.value.id in modules
            if not is_module and not isinstance(node.ctx, ast.Del):
                node.value = _hooked(OWNER_HOOK, node.value)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            node.left = _hooked(OWNER_HOOK, node.left)
    return compile(tree, filename, "exec", dont_inherit=True)


class _RewritingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Never through the .pyc cache, which holds the code as it was written.
        return compile_example(self.get_data(self.path), self.path)


class ExampleFinder:
    """Has `import` rewrite the files of examples, and remembers which modules those are."""

    def __init__(self, is_example: Callable[[Path], bool]) -> None:
        self._is_example = is_example
        self.modules = {"__main__"}

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return None
        if not self._is_example(Path(spec.origin)):
            return None
        spec.loader = _RewritingLoader(name, spec.origin)
        self.modules.add(name)
        return spec
