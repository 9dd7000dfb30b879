"""Spells a function that an example defines as a lambda, if its body is one expression."""

import ast
import builtins
import copy
import functools
import inspect
import linecache
from types import FunctionType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tensorsan.recording.spelling import Speller

_Definition = ast.Lambda | ast.FunctionDef


@functools.lru_cache(maxsize=4)
def _definitions(filename: str) -> dict[int, list[_Definition]]:
    by_line: dict[int, list[_Definition]] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if isinstance(node, (ast.Lambda, ast.FunctionDef)):
            by_line.setdefault(node.lineno, []).append(node)
    return by_line


def _body(definition: _Definition) -> ast.expr | None:
    if isinstance(definition, ast.Lambda):
        return definition.body
    statements = definition.body[1:] if ast.get_docstring(definition) else definition.body
    if len(statements) == 1 and isinstance(statements[0], ast.Return):
        return statements[0].value
    return None


def spell_callback(speller: "Speller", function: FunctionType) -> str | None:
    code = function.__code__
    found = _definitions(code.co_filename).get(code.co_firstlineno, [])
    body = _body(found[0]) if len(found) == 1 else None
    if body is None:
        return None
    body = copy.deepcopy(body)
    nodes = list(ast.walk(body))
    if any(isinstance(node, (ast.JoinedStr, ast.Yield, ast.Await)) for node in nodes):
        return None
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY:
            return None
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter.kind.name, "")
        parameters.append(stars + parameter.name)
        if parameter.default is not parameter.empty:
            parameters[-1] += "=" + speller.literal(parameter.default, parameter.name)

    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {*code.co_varnames, *code.co_cellvars}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    outer = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    for node in names:
        if node.id in bound:
            continue
        if node.id in outer:
            source = speller.literal(outer[node.id], node.id)
            node.id = f"({source})" if source.startswith(("lambda", "-")) else source
        elif not hasattr(builtins, node.id):
            return None
    return f"lambda {', '.join(parameters)}".rstrip() + f": {ast.unparse(body)}"
