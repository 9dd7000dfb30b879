"""The local variables of inlined code: most disappear, and the rest get readable names."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

_TEMPORARY = re.compile(r"_\d+_(\w+)")
_numbers = itertools.count()
# Code inside these may run later, more than once or not at all.
_DEFERRING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.IfExp)
_SIMPLE = (ast.Assign, ast.Expr, ast.Return, ast.AugAssign)


def temporary(hint: str) -> str:
    return f"_{next(_numbers)}_{hint.strip('_') or 'unused'}"


def assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def names_in(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    return (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))


def _assigned_temporary(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]) if _TEMPORARY.fullmatch(name):
            return name
    return None


def _replace(root: ast.AST, name: str, value: ast.expr) -> bool:
    """Replaces the one use of a variable, if that is evaluated exactly once."""
    for field, child in ast.iter_fields(root):
        for at, each in enumerate(child if isinstance(child, list) else [child]):
            if isinstance(each, ast.Name) and each.id == name:
                if isinstance(child, list):
                    child[at] = value
                else:
                    setattr(root, field, value)
                return True
            if isinstance(each, ast.AST) and not isinstance(each, _DEFERRING):
                if _replace(each, name, value):
                    return True
    return False


def _lives_long_enough(name: str, value: ast.expr, user: ast.stmt) -> bool:
    """Whether the value, without its variable, would still outlive the calls of its user.

    In `f(x.ctypes.data)` it would not, and the script would have a use after free of its own.
    """
    if not any(isinstance(node, ast.Call) for node in ast.walk(value)):
        return True
    outermost = getattr(user, "value", None)
    operands = [outermost]
    if isinstance(outermost, ast.Call):
        operands += [*outermost.args, *(keyword.value for keyword in outermost.keywords)]
        operands += [outermost.func, getattr(outermost.func, "value", None)]
    return any(isinstance(each, ast.Name) and each.id == name for each in operands)


def simplified(statements: list[ast.stmt], is_pure: bool = False) -> list[ast.stmt]:
    """Without the variables that only carry a value to the next statement.

    If the code `is_pure`, a value that is never used is not computed either.
    """
    statements = list(statements)
    for at in reversed(range(len(statements))):
        statement = statements[at]
        name = _assigned_temporary(statement)
        if name is None or not isinstance(statement, ast.Assign):
            continue
        mentions = Counter(each.id for each in names_in(statements))
        following = statements[at + 1] if at + 1 < len(statements) else None
        if mentions[name] == 1:
            is_idle = is_pure or isinstance(statement.value, ast.Name | ast.Constant | ast.Lambda)
            statements[at : at + 1] = [] if is_idle else [ast.Expr(statement.value)]
        elif mentions[name] == 2 and isinstance(following, _SIMPLE):
            is_safe = is_pure or _lives_long_enough(name, statement.value, following)
            if is_safe and _replace(following, name, statement.value):
                del statements[at]
    # `x = ...; x.fill(); t0 = x` needs no x.
    match statements[-1:]:
        case [ast.Assign(targets=[ast.Name(id=new)], value=ast.Name(id=old))]:
            if old in map(_assigned_temporary, statements):
                for each in names_in(statements):
                    each.id = new if each.id == old else each.id
                del statements[-1]
    return statements


def name_temporaries(statements: list[ast.stmt], is_taken: Callable[[str], bool]) -> list[str]:
    """Gives each a name like the one that it had in its function, and returns those names."""
    names: dict[str, str] = {}

    def final(name: str) -> str:
        if name not in names and (match := _TEMPORARY.fullmatch(name)):
            choices = (
                match[1] + (str(number) if number > 1 else "") for number in itertools.count(1)
            )
            names[name] = next(n for n in choices if not is_taken(n) and n not in names.values())
        return names.get(name, name)

    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                node.id = final(node.id)
            elif isinstance(node, ast.arg):
                node.arg = final(node.arg)
            elif isinstance(node, ast.ExceptHandler) and node.name:
                node.name = final(node.name)
    return list(names.values())
