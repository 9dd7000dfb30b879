"""Replaces a call of an adapter's method with the method's own code, for the given arguments.

This is partial evaluation. What follows from the literal arguments and from constants is computed,
branches that cannot be taken are dropped, and what needs a tensor stays as code. No function of
the tested library is called. A method that is too complex stays a call, and the script then
contains the adapter's class.
"""

import ast
import builtins
import copy
import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensorsan.adapter import Adapter, nested_numbers, numbers_from
from tensorsan.export.definitions import Definitions
from tensorsan.export.known_values import Known, parsed
from tensorsan.export.literals import is_plain
from tensorsan.export.source_files import SourceFile, bound_names, source_file
from tensorsan.export.variables import assignment, names_in, simplified, temporary

_PURE = (abs, all, any, bool, int, len, list, max, min, range, slice, str, sum, tuple)
_PURE_OF_OURS = (nested_numbers, numbers_from)
_MOST_NESTED_CALLS = 8
_HAS_OWN_SCOPE_RULES = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom),
    *(ast.Global, ast.Nonlocal, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Match),
)


class _TooComplex(Exception):
    pass


class Inliner:
    """Collects the statements of one step."""

    def __init__(
        self, definitions: Definitions, did_return: bool, is_verbatim: bool = False
    ) -> None:
        """`did_return` says that the calls raised nothing. If `is_verbatim`, none is inlined."""
        self.definitions = definitions
        self.did_return = did_return
        self.is_verbatim = is_verbatim
        self.statements: list[ast.stmt] = []
        self.deferred = 0  # Inside code that runs later or not at all, no statement can be added.
        self.depth = 0
        self.left_out: tuple[Callable[..., Any], ...] = ()  # Each returns its one argument.

    def call_method(self, adapter: Adapter, name: str, arguments: Sequence[ast.expr]) -> ast.expr:
        return self.call(self.attribute(Known(adapter), name), arguments, [])

    def call_source(self, file: SourceFile, name: str, arguments: Sequence[ast.expr]) -> ast.expr:
        """For a function of a file that is not imported."""
        node = file.binders[name][-1]
        if isinstance(node, ast.Assign):
            aliases = list(names_in(node.targets))
            original = list(names_in([node.value]))[[each.id for each in aliases].index(name)]
            return self.call_source(file, original.id, arguments)
        assert isinstance(node, ast.FunctionDef)
        bound = dict(zip((each.arg for each in node.args.args), arguments, strict=True))
        return _Frame(self, file, {}, {}).run(node, bound)

    def attribute(self, owner: ast.expr, name: str) -> ast.expr:
        node = ast.Attribute(owner, name, ast.Load())
        if not isinstance(owner, Known):
            return node
        value = owner.value
        if isinstance(value, Adapter):
            is_computed = isinstance(inspect.getattr_static(value, name, None), property)
            if is_computed or name in _changing_attributes(type(value)) or not hasattr(value, name):
                return node
            return Known(getattr(value, name), node, is_constant=name.isupper())
        if isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] == "tensorsan":
            return global_value(
                self.definitions, source_file(value.__file__ or ""), vars(value), name
            )
        # Such as the size of a dtype from a table.
        if isinstance(owner.path, ast.Subscript) and type(getattr(value, name, None)) is int:
            return Known(getattr(value, name))
        if isinstance(value, super | str) and hasattr(value, name):
            return Known(getattr(value, name), node)
        return node

    def call(
        self, function: ast.expr, arguments: Sequence[ast.expr], keywords: list[ast.keyword]
    ) -> ast.expr:
        node = ast.Call(function, list(arguments), keywords)
        if not isinstance(function, Known):
            return node
        callee = function.value
        if any(callee is each for each in self.left_out):
            return arguments[0]
        known = [each.value for each in arguments if isinstance(each, Known)]
        if len(known) == len(arguments) and not keywords:
            if callee in (getattr, hasattr) and isinstance(known[0], types.ModuleType):
                if callee is hasattr:
                    return Known(hasattr(*known))
                return (
                    ast.Attribute(arguments[0], known[1], ast.Load()) if len(known) == 2 else node
                )
            is_pure = any(callee is each for each in (*_PURE, *_PURE_OF_OURS))
            if (is_pure or isinstance(getattr(callee, "__self__", None), str)) and is_plain(known):
                return _computed(lambda: callee(*known), node)
        first = len(self.statements)
        try:
            return self._inlined(callee, node)
        except _TooComplex:
            del self.statements[first:]
            if isinstance(function.path, ast.Attribute) and _is_super(function.path.value):
                raise
            return node

    def _inlined(self, callee: Any, call: ast.Call) -> ast.expr:
        is_method = inspect.ismethod(callee) and isinstance(callee.__self__, Adapter)
        function = callee.__func__ if is_method else callee
        if self.is_verbatim or not inspect.isfunction(function) or self.depth > _MOST_NESTED_CALLS:
            raise _TooComplex
        code = function.__code__
        if not self.definitions.is_copied(code.co_filename):
            raise _TooComplex
        file = source_file(code.co_filename)
        node = file.function_at(code.co_name, code.co_firstlineno)
        if node is None or any(ast.unparse(each) != "staticmethod" for each in node.decorator_list):
            raise _TooComplex
        given = [Known(callee.__self__)] if is_method else []
        bound = _bind(function, node, [*given, *call.args], call.keywords)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        frame = _Frame(self, file, function.__globals__, {n: c.cell_contents for n, c in cells})
        outer, self.statements = self.statements, []
        deferred, self.deferred = self.deferred, 0
        self.depth += 1
        try:
            result = frame.run(node, bound)
            length = len(self.statements) + 1
            *before, last = simplified([*self.statements, ast.Return(result)])
        finally:
            self.statements, self.deferred, self.depth = outer, deferred, self.depth - 1
        assert isinstance(last, ast.Return) and last.value is not None
        returns_nothing = isinstance(last.value, Known) and last.value.value is None
        is_one_call = returns_nothing and len(before) == 1 and not hasattr(before[0], "body")
        is_known = isinstance(last.value, Known) and not before
        # A helper of several statements has a name that says more than they would.
        is_helper = not is_method and not _is_adapters(call.func) and not is_one_call
        if (before and deferred) or (is_helper and length > 1 and not is_known):
            raise _TooComplex
        self.statements += before
        return last.value


class _Frame(ast.NodeTransformer):
    """One call that is being inlined. Visiting an expression gives its value, or code for it."""

    def __init__(
        self, inliner: Inliner, file: SourceFile, scope: dict[str, Any], closure: dict[str, Any]
    ) -> None:
        self._inliner = inliner
        self._file = file
        self._globals = scope
        self._locals: dict[str, Known | str] = {name: Known(each) for name, each in closure.items()}
        self._instance: ast.expr | None = None
        self._blocks = 0  # How many loops and undecided branches enclose the statement.

    def run(self, function: ast.FunctionDef, arguments: dict[str, ast.expr]) -> ast.expr:
        body = copy.deepcopy(function.body)
        if any(isinstance(node, _HAS_OWN_SCOPE_RULES) for each in body for node in ast.walk(each)):
            raise _TooComplex
        self._instance = next(iter(arguments.values()), None)
        for name, value in arguments.items():
            self._bind(name, value)
        return self._run_block(body) or Known(None)

    def _bind(self, name: str, value: ast.expr) -> None:
        if isinstance(value, Known) and (value.path or not isinstance(value.value, list)):
            self._locals[name] = value
        elif isinstance(value, ast.Name):
            self._locals[name] = value.id
        else:
            self._locals[name] = variable = temporary(name)
            self._inliner.statements.append(assignment(variable, value))

    def _run_block(self, body: list[ast.stmt]) -> ast.expr | None:
        """The result, if the block ends the call."""
        for statement in body:
            if (result := self._run_statement(statement)) is not None:
                return result
        return None

    def _run_statement(self, statement: ast.stmt) -> ast.expr | None:
        emit = self._inliner.statements.append
        match statement:
            case ast.Return(value=value):
                if self._blocks:
                    raise _TooComplex
                return self._value(value) if value else Known(None)
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value=value):
                if not isinstance(value := self._value(value), Known | ast.Name):
                    emit(ast.Expr(value))
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if not self._blocks:
                self._bind(name, self._value(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self._run_statement(ast.Assign([target], value, lineno=0))
            case ast.If():
                statement.test = self._value(statement.test)
                if isinstance(statement.test, Known) and is_plain(statement.test.value):
                    return self._run_block(
                        statement.body if statement.test.value else statement.orelse
                    )
                if self._inliner.did_return and isinstance(statement.body[0], ast.Raise):
                    return self._run_block(statement.orelse)
                self._keep(statement, ("body", "orelse"))
            case _:
                self._keep(statement, statement._fields)
                if isinstance(statement, ast.Raise) and not self._blocks:
                    return Known(None)
        return None

    def _keep(self, statement: ast.AST, fields: Sequence[str]) -> None:
        """Emits a statement with its parts evaluated. What it assigns becomes a real variable."""
        inliner = self._inliner
        for name in dict.fromkeys(bound_names(statement)) if not self._blocks else ():
            earlier = self._load(name) if name in self._locals else None
            self._locals[name] = variable = temporary(name)
            if earlier is not None:
                inliner.statements.append(assignment(variable, earlier))
        if isinstance(statement, ast.ExceptHandler) and statement.name:
            statement.name = str(self._locals[statement.name])
        for field in fields:
            part = getattr(statement, field)
            if field in ("body", "orelse", "finalbody", "handlers"):
                outer, inliner.statements = inliner.statements, []
                self._blocks += 1
                self._run_block(part)
                self._blocks -= 1
                block, inliner.statements = inliner.statements, outer
                setattr(statement, field, block or [ast.Pass()] * (field == "body"))
            elif isinstance(part, list):
                setattr(statement, field, [self.visit(each) for each in part])
            elif isinstance(part, ast.AST):
                with self._deferring(isinstance(statement, ast.While)):
                    setattr(statement, field, self.visit(part))
        inliner.statements.append(statement)  # type: ignore[arg-type]

    @contextmanager
    def _deferring(self, is_deferred: bool = True, hidden: Sequence[str] = ()) -> Iterator[None]:
        """`hidden` are the variables of a lambda or a comprehension."""
        outer = self._locals
        self._locals = {**outer, **{name: name for name in hidden}}
        self._inliner.deferred += is_deferred
        try:
            yield
        finally:
            self._locals = outer
            self._inliner.deferred -= is_deferred

    def _value(self, node: ast.expr) -> ast.expr:
        value: ast.expr = self.visit(node)
        return value

    def _load(self, name: str) -> ast.expr:
        if name not in self._locals:
            return global_value(self._inliner.definitions, self._file, self._globals, name)
        value = self._locals[name]
        return ast.Name(value, ast.Load()) if isinstance(value, str) else value

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return Known(node.value)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = self._value(part.value)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return self._load(node.id)
        return ast.Name(str(self._locals[node.id]), node.ctx)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        node.value = self._value(node.value)
        if not isinstance(node.ctx, ast.Load):
            return node
        return self._inliner.attribute(node.value, node.attr)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if ast.unparse(node) == "super()":
            owner = self._locals["__class__"]
            if not isinstance(owner, Known) or not isinstance(self._instance, Known):
                raise _TooComplex
            return Known(super(owner.value, self._instance.value))
        self.generic_visit(node)
        return self._inliner.call(node.func, _unpacked(node.args), node.keywords)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        owner, key = node.value, node.slice
        if not isinstance(node.ctx, ast.Load) or not isinstance(key, Known):
            return node
        if isinstance(owner, Known) and owner.is_readable and is_plain(key.value):
            return _computed(lambda: owner.value[key.value], node)
        return node

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        self.generic_visit(node)
        node.elts = _unpacked(node.elts)
        known = tuple(each.value for each in node.elts if isinstance(each, Known))
        is_known = isinstance(node.ctx, ast.Load) and len(known) == len(node.elts)
        return Known(known) if is_known and is_plain(known) else node

    def visit_BinOp(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        operands = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        if not all(isinstance(each, Known) and each.is_readable for each in operands):
            return node
        values: dict[str, Any] = {}

        class Variables(ast.NodeTransformer):
            def visit_Known(self, operand: Known) -> ast.expr:
                values[name := f"x{len(values)}"] = operand.value
                return ast.Name(name, ast.Load())

        code = ast.unparse(Variables().visit(copy.deepcopy(node)))
        return _computed(lambda: eval(code, values), node)

    visit_UnaryOp = visit_Compare = visit_BinOp

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        kept: list[ast.expr] = []
        for operand in node.values:
            with self._deferring(bool(kept)):
                value = self._value(operand)
            if (
                not isinstance(value, Known)
                or not is_plain(value.value)
                or operand is node.values[-1]
            ):
                kept.append(value)
            elif bool(value.value) == isinstance(node.op, ast.Or):
                kept.append(value)
                break
        return kept[0] if len(kept) == 1 else ast.BoolOp(node.op, kept)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        test = self._value(node.test)
        if isinstance(test, Known) and is_plain(test.value):
            return self._value(node.body if test.value else node.orelse)
        with self._deferring():
            return ast.IfExp(test, self._value(node.body), self._value(node.orelse))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.generic_visit(node.args)
        parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        with self._deferring(hidden=parameters):
            node.body = self._value(node.body)
        return node

    def visit_ListComp(self, node: ast.expr) -> ast.expr:
        loops: list[ast.comprehension] = getattr(node, "generators")  # noqa: B009
        with self._deferring(hidden=[each.id for each in names_in(loop.target for loop in loops)]):
            self.generic_visit(node)
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp


def global_value(
    definitions: Definitions, file: SourceFile, scope: dict[str, Any], name: str
) -> ast.expr:
    if name not in file.binders and name not in scope and hasattr(builtins, name):
        return Known(getattr(builtins, name), parsed(name))
    path = parsed(definitions.name_of_global(file, name))
    if name not in scope or name in _changing_globals(file):
        return path
    return Known(scope[name], path, is_constant=name.isupper())


@functools.cache
def _changing_globals(file: SourceFile) -> set[str]:
    nodes = ast.walk(file.tree)
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _changing_attributes(adapter_class: type) -> set[str]:
    """Those that some method other than __init__ assigns."""
    names = set()
    for each in adapter_class.__mro__:
        for name, method in vars(each).items():
            if inspect.isfunction(method) and name != "__init__":
                for instruction in dis.get_instructions(method):
                    if instruction.opname == "STORE_ATTR":
                        names.add(instruction.argval)
    return names


def _bind(
    function: Callable[..., Any],
    node: ast.FunctionDef,
    arguments: list[ast.expr],
    keywords: list[ast.keyword],
) -> dict[str, ast.expr]:
    is_unpacked = any(isinstance(each, ast.Starred) for each in arguments)
    if node.args.vararg or node.args.kwarg or is_unpacked or not all(k.arg for k in keywords):
        raise _TooComplex
    try:
        bound = inspect.signature(function).bind(
            *arguments, **{k.arg or "": k.value for k in keywords}
        )
    except TypeError:
        raise _TooComplex from None
    bound.apply_defaults()
    return {n: v if isinstance(v, ast.expr) else Known(v) for n, v in bound.arguments.items()}


def _computed(compute: Callable[[], Any], code: ast.expr) -> ast.expr:
    """The value; or the code, if that raises, so that the script raises the same."""
    try:
        return Known(compute(), code)
    except Exception:
        return code


def _unpacked(items: Sequence[ast.expr]) -> list[ast.expr]:
    unpacked: list[ast.expr] = []
    for item in items:
        match item:
            case ast.Starred(value=Known(value=tuple() as values)) if is_plain(values):
                unpacked += map(Known, values)
            case ast.Starred(value=ast.Tuple(elts=parts)):
                unpacked += parts
            case _:
                unpacked.append(item)
    return unpacked


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, Known) and isinstance(node.value, super)


def _is_adapters(function: ast.expr) -> bool:
    path = function.path if isinstance(function, Known) else None
    owner = path.value if isinstance(path, ast.Attribute) else None
    return isinstance(owner, Known) and isinstance(owner.value, Adapter)
