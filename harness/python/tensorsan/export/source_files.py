"""Reads Python files as text, so that their definitions can be copied into a script."""

import ast
import functools
import re
import symtable
import tokenize
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
Function = ast.FunctionDef | ast.AsyncFunctionDef
_TOOL_COMMENT = re.compile(r" *# (type: ignore|noqa).*")


def free_names(code: str) -> set[str]:
    """The globals that the code reads."""
    top = symtable.symtable(code, "<script>", "exec")
    names = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
    scopes = top.get_children()
    for scope in scopes:
        scopes += scope.get_children()
        names |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return names


def bound_names(statement: ast.AST) -> Iterator[str]:
    """The names that a statement binds in the scope in which it stands."""
    if isinstance(statement, Function | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.alias):
        yield statement.asname or statement.name.partition(".")[0]
    elif isinstance(statement, ast.Name) and not isinstance(statement.ctx, ast.Load):
        yield statement.id
    elif not isinstance(statement, ast.comprehension | ast.Lambda):
        if isinstance(statement, ast.ExceptHandler) and statement.name:
            yield statement.name
        for child in ast.iter_child_nodes(statement):
            yield from bound_names(child)


def _is_for_other_uses(statement: ast.stmt) -> bool:
    """Whether it runs only for a type checker, or when the file is run as a program."""
    test = ast.unparse(statement.test) if isinstance(statement, ast.If) else ""
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_docstring or is_future or "__name__" in test or test.endswith("TYPE_CHECKING")


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_ours = path.is_relative_to(PACKAGE)
        with tokenize.open(path) as file:
            text = file.read()
        # Columns in a syntax tree count bytes of UTF-8.
        self._lines = [line.encode() + b"\n" for line in text.split("\n")]
        self.tree = ast.parse(text)
        self.statements = [each for each in self.tree.body if not _is_for_other_uses(each)]
        self.binders: dict[str, list[ast.stmt]] = {}
        for statement in self.statements:
            for name in dict.fromkeys(bound_names(statement)):
                self.binders.setdefault(name, []).append(statement)

    def mentions(self, statement: ast.stmt) -> bool:
        """Whether the file uses any name that the statement binds."""
        used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        return not used.isdisjoint(bound_names(statement))

    def function_at(self, name: str, line: int) -> ast.FunctionDef | None:
        """A function of the module or a method, by the first line of its code object."""
        scopes: list[ast.stmt] = list(self.tree.body)
        for node in scopes:
            if isinstance(node, ast.ClassDef):
                scopes += node.body
            elif isinstance(node, ast.FunctionDef) and (node.name, _first_line(node)) == (
                name,
                line,
            ):
                return node
        return None

    def text_of(self, statement: ast.stmt, replacements: dict[ast.expr | ast.stmt, str]) -> str:
        """The statement and the comment above it, without annotations."""
        first = _first_line(statement)
        while first > 1 and self._lines[first - 2].lstrip().startswith(b"# "):
            first -= 1
        text = b"".join(self._lines[first - 1 : statement.end_lineno])

        def offset(line: int | None, column: int | None) -> int:
            return sum(map(len, self._lines[first - 1 : (line or 0) - 1])) + (column or 0)

        def span(node: ast.expr | ast.stmt) -> tuple[int, int]:
            return offset(node.lineno, node.col_offset), offset(
                node.end_lineno, node.end_col_offset
            )

        edits = [(*span(node), new.encode()) for node, new in replacements.items()]
        for annotation, marker, value in self._annotations(statement):
            start, end = span(annotation)
            start = len(text[: text.rindex(marker, 0, start)].rstrip())
            edits.append((start, end, b"") if value is None else (start, span(value)[0], b"="))
        done = len(text)
        for start, end, new in sorted(edits, key=lambda edit: (-edit[1], edit[0])):
            if end <= done:  # Otherwise it lies inside an annotation that is gone.
                text, done = text[:start] + new + text[end:], start
        # Several statements on one line: only this one is wanted.
        shares_line = any(
            other is not statement and other.lineno == statement.lineno for other in self.statements
        )
        if shares_line and statement in self.statements:
            return ast.unparse(statement)
        return _TOOL_COMMENT.sub("", text.decode()).rstrip()

    def _annotations(
        self, statement: ast.stmt
    ) -> Iterator[tuple[ast.expr, bytes, ast.expr | None]]:
        """Each annotation, the mark that introduces it, and a parameter's default."""
        for node in ast.walk(statement):
            if isinstance(node, Function) and node.returns:
                yield node.returns, b"->", None
            # In another project's classes they may be the fields of a dataclass.
            elif isinstance(node, ast.AnnAssign) and node.value and self.is_ours:
                yield node.annotation, b":", None
            elif isinstance(node, ast.arguments):
                positional = node.posonlyargs + node.args
                defaults: dict[ast.arg, ast.expr | None]
                defaults = dict(zip(positional[::-1], node.defaults[::-1], strict=False))
                defaults |= zip(node.kwonlyargs, node.kw_defaults, strict=True)
                for each in (*positional, *node.kwonlyargs, node.vararg, node.kwarg):
                    if each and each.annotation:
                        yield each.annotation, b":", defaults.get(each)


def _first_line(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return min([statement.lineno, *(decorator.lineno for decorator in decorators)])


@functools.cache
def source_file(path: str | Path) -> SourceFile:
    return source_file(Path(path)) if isinstance(path, str) else SourceFile(path)


def our_module(name: str) -> SourceFile | None:
    """A module of the `tensorsan` package, by its full name."""
    package, *parts = name.split(".")
    path = PACKAGE.joinpath(*parts)
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return source_file(path) if package == "tensorsan" and path.exists() else None


@functools.cache
def standalone_names() -> dict[str, Path]:
    """The file of `standalone` that defines each name. Only a file that is used gets parsed."""
    definition = re.compile(r"^(?:def |class )(\w+)|^(\w[\w, ]*?)(?::.*)? = ", re.MULTILINE)
    return {
        name: path
        for path in sorted((PACKAGE / "export/standalone").glob("*.py"))
        for match in definition.finditer(path.read_text())
        for name in (match[1] or match[2]).split(", ")
    }
