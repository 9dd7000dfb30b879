"""Values that the inliner has computed, and how a script spells them."""

import ast
import copy
import sys
import types
from typing import Any

from tensorsan.adapter import Adapter
from tensorsan.export import Unsupported
from tensorsan.export.definitions import Definitions
from tensorsan.export.literals import is_plain, literal, subscript


def parsed(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


class Known(ast.expr):
    """A value, in the place of the expression that gave it."""

    _fields = ()

    def __init__(
        self, value: Any, path: ast.expr | None = None, is_constant: bool = False, dtype: str = ""
    ) -> None:
        """`path` is that expression. `dtype` is the type of the numbers that bytes hold."""
        self.value = value
        self.dtype = dtype
        # A list that has a name may be changed by the time that the step runs.
        is_shared = isinstance(value, list) and isinstance(path, ast.Name | ast.Attribute)
        self.is_literal = is_plain(value) and not is_shared
        self.path = None if self.is_literal else path
        # Operators and subscripts can be applied to it now.
        self.is_readable = self.is_literal or (is_constant and type(value) in (dict, list, tuple))

    def __deepcopy__(self, memo: Any) -> "Known":
        return self


class Spelling(ast.NodeTransformer):
    """Visiting code replaces each known value in it."""

    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        # The adapters that the script needs an instance of, by their variable.
        self.instances: dict[str, Adapter] = {}

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if isinstance(node.slice, Known) and node.slice.is_literal:
            example = parsed(f"x[{subscript(node.slice.value)}]")
            assert isinstance(example, ast.Subscript)
            node.slice = example.slice
        self.generic_visit(node)
        return node

    def visit_Known(self, node: Known) -> ast.expr:
        value = node.value
        if node.is_literal:
            return parsed(literal(value, node.dtype))
        if isinstance(value, Adapter):
            variable = value.name.replace(".", "_") + "_adapter"
            self.instances[variable] = value
            return parsed(variable)
        if not isinstance(node.path, ast.Name) and (name := self._public_name(value)):
            return parsed(name)
        if node.path is None:
            raise Unsupported(f"its adapter uses a {type(value).__name__} that has no name")
        path: ast.expr = self.visit(copy.deepcopy(node.path))
        return path

    def _public_name(self, value: Any) -> str | None:
        """Such as `torch.float32`."""
        if isinstance(value, types.ModuleType):
            return self.definitions.name_of_module(value.__name__)
        module = (value if isinstance(value, type) else type(value)).__module__.partition(".")[0]
        name = value.__name__ if isinstance(value, type) else str(value).rpartition(".")[2]
        if module in ("builtins", "tensorsan") or module not in sys.modules:
            return None
        found = vars(sys.modules[module]).get(name)
        # NumPy takes a scalar type wherever it takes the dtype of the same name.
        if found is value or (module == "numpy" and isinstance(found, type) and value == found):
            return f"{self.definitions.name_of_module(module)}.{name}"
        return None
