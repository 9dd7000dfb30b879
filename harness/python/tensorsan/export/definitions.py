"""The global names of a script, and the imports and definitions that they need."""

import ast
import builtins
import importlib.util
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tensorsan.export.source_files import (
    PACKAGE,
    SourceFile,
    bound_names,
    free_names,
    our_module,
    source_file,
    standalone_names,
)


@dataclass(frozen=True)
class Import:
    module: str
    attribute: str = ""

    def statement(self, name: str) -> str:
        imported = self.attribute or self.module
        start = f"from {self.module} " if self.attribute else ""
        return f"{start}import {imported}" + ("" if name == imported else f" as {name}")


@dataclass(frozen=True)
class Definition:
    file: SourceFile
    name: str


# What generated lines use beside the standalone definitions.
_STANDARD_MODULES = ("contextlib", "gc", "signal", "struct", "sys")
_IS_BLOCK = re.compile(r"^(def|class) ", re.MULTILINE)
_OWN_NAMES = re.compile(r"t\d+(_call_\d)?|steps|given|error|before\d*")


class Definitions:
    """Code of tensorsan's and of adapters is copied into the script; all other code is imported."""

    def __init__(self, adapter_classes: Iterable[tuple[type, SourceFile]]) -> None:
        classes = list(adapter_classes)
        self._copied = {each.__module__: file for each, file in classes}
        self._adapter_classes = {(file, each.__name__) for each, file in classes}
        self._meanings: dict[str, Import | Definition | None] = {
            "np": Import("numpy"),
            "torch": Import("torch"),
            **{module: Import(module) for module in _STANDARD_MODULES},
            **{name: None for name in standalone_names()},
        }
        self._names: dict[Import | Definition, str] = {}
        self._submodules: dict[str, set[str]] = {}
        self._used_files: dict[SourceFile, None] = {}

    def is_copied(self, path: str) -> bool:
        is_adapters = any(file.path == Path(path) for file, _ in self._adapter_classes)
        return is_adapters or Path(path).is_relative_to(PACKAGE)

    def is_taken(self, name: str) -> bool:
        return name in self._meanings or hasattr(builtins, name) or bool(_OWN_NAMES.fullmatch(name))

    def use(self, file: SourceFile) -> None:
        """The script gets what importing the file does, such as initialising a library."""
        if not file.is_ours:
            self._used_files[file] = None

    def name_of_module(self, module: str) -> str:
        if module == "numpy":
            return "np"
        package, dot, rest = module.partition(".")
        self._submodules.setdefault(package, set()).add(module)
        return self._name(Import(package), package) + dot + rest

    def name_of_global(self, file: SourceFile, name: str) -> str:
        """What the script calls a global of the file."""
        if name not in file.binders:
            return name
        binder = file.binders[name][-1]
        if not isinstance(binder, ast.Import | ast.ImportFrom):
            return self._name(Definition(file, name), name)
        alias = next(each for each in reversed(binder.names) if name in bound_names(each))
        if isinstance(binder, ast.ImportFrom):
            module = self._absolute(file, binder)
            if copied := self._copied_module(module):
                return self.name_of_global(copied, alias.name)
            return self._name(Import(module, alias.name), name)
        if alias.asname:
            return self._name(Import(alias.name), name)
        for statement in file.binders[name]:
            for each in statement.names if isinstance(statement, ast.Import) else ():
                if each.name.partition(".")[0] == name:
                    self._submodules.setdefault(name, set()).add(each.name)
        return self._name(Import(name), name)

    def preamble(self, code: str) -> str:
        """The imports and definitions that the code needs, directly or not."""
        # Which methods of an adapter are needed depends on the code that is kept, so this repeats.
        everything, preamble = code, None
        while (again := self._collect(code, set(re.findall(r"\.(\w+)", everything)))) != preamble:
            everything, preamble = code + again, again
        return again

    def _name(self, meaning: Import | Definition, wanted: str) -> str:
        is_standalone = isinstance(meaning, Definition) and (
            standalone_names().get(wanted) == meaning.file.path
        )
        if is_standalone or self._meanings.get(wanted) == meaning:
            return wanted
        if meaning not in self._names:
            while wanted in self._meanings or _OWN_NAMES.fullmatch(wanted):
                wanted += "_"
            self._meanings[wanted], self._names[meaning] = meaning, wanted
        return self._names[meaning]

    def _absolute(self, file: SourceFile, statement: ast.ImportFrom) -> str:
        name = "." * statement.level + (statement.module or "")
        own = next((module for module, each in self._copied.items() if each is file), "")
        return importlib.util.resolve_name(name, getattr(sys.modules.get(own), "__package__", ""))

    def _copied_module(self, module: str) -> SourceFile | None:
        return our_module(module) or self._copied.get(module)

    def _collect(self, code: str, attributes: set[str]) -> str:
        imports: set[str] = set()
        texts: dict[SourceFile, dict[int, str]] = {}
        finished: dict[SourceFile, None] = {}
        uses: dict[SourceFile, set[SourceFile]] = {}

        def need(name: str, user: SourceFile | None) -> None:
            meaning = self._meanings.get(name)
            if name in standalone_names():
                meaning = Definition(source_file(standalone_names()[name]), name)
            if isinstance(meaning, Import):
                is_package = not meaning.attribute and name == meaning.module
                modules = self._submodules.get(name, {name}) if is_package else ()
                imports.update([f"import {each}" for each in modules] or [meaning.statement(name)])
            elif meaning is not None:
                if user not in (None, meaning.file):
                    uses.setdefault(user or meaning.file, set()).add(meaning.file)
                for statement in meaning.file.binders[meaning.name]:
                    add(meaning.file, statement)

        def add(file: SourceFile, statement: ast.stmt) -> None:
            of_file, position = texts.setdefault(file, {}), file.statements.index(statement)
            if position not in of_file:
                of_file[position] = self._text_of(file, statement, attributes)
                for name in sorted(free_names(of_file[position])):
                    need(name, file)

        def finish(file: SourceFile) -> None:
            for used in sorted(uses.pop(file, ()), key=lambda each: each.path):
                finish(used)
            finished[file] = None

        for name in sorted(free_names(code)):
            need(name, None)
        early: list[str] = []
        for file in self._used_files:
            early += self._before_imports(file)
            for statement in file.statements:
                if not _only_defines(statement):
                    add(file, statement)
                elif isinstance(statement, ast.Import) and not file.mentions(statement):
                    imports.add(ast.unparse(statement))  # It is there for its effect.
        for file in sorted(texts, key=lambda each: (not each.is_ours, each.path)):
            finish(file)
        parts = [texts[file][at] for file in finished for at in sorted(texts[file])]
        parts = [part for part in parts if part not in early]
        lines = sorted(imports, key=_order_of_imports)
        text = "\n".join([*early, *lines])
        for previous, part in zip(["", *parts], parts, strict=False):
            is_close = previous and not any(map(_IS_BLOCK.search, (previous, part)))
            text += ("\n" if is_close else "\n\n\n") + part
        return text

    def _before_imports(self, file: SourceFile) -> list[str]:
        """What the file does before its last import, such as setting the library's environment."""
        early: list[str] = []
        pending: list[str] = []
        for statement in file.statements:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                if _only_defines(statement):
                    break
                pending.append(self._text_of(file, statement, set()))
            elif "tensorsan" not in (text := ast.unparse(statement)) and "from ." not in text:
                early, pending = [*early, *pending, text], []
        return early if any(not re.match("import |from ", line) for line in early) else []

    def _text_of(self, file: SourceFile, statement: ast.stmt, attributes: set[str]) -> str:
        if isinstance(statement, ast.ClassDef) and (file, statement.name) in self._adapter_classes:
            text = self._adapter_class(file, statement, attributes)
        else:
            text = file.text_of(statement, self._renamed(file, statement))
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            name = self.name_of_global(file, statement.name)
            text = re.sub(rf"\b(def|class) {statement.name}\b", rf"\1 {name}", text, count=1)
        return text

    def _adapter_class(self, file: SourceFile, node: ast.ClassDef, attributes: set[str]) -> str:
        """The class, with only the members that the script mentions."""
        bases = ", ".join(self._expression(file, base) for base in node.bases)
        members = [
            file.text_of(member, self._renamed(file, member))
            for member in node.body
            if any(name in attributes or name.startswith("__") for name in bound_names(member))
        ]
        return f"class {node.name}({bases}):\n".replace("()", "") + (
            "\n\n".join(dict.fromkeys(members)) or "    pass"
        )

    def _expression(self, file: SourceFile, node: ast.expr) -> str:
        return self._renamed(file, node).get(node) or ast.unparse(node)

    def _renamed(self, file: SourceFile, root: ast.AST) -> dict[ast.expr | ast.stmt, str]:
        """The globals that the script knows by another name, as it does `tensorsan.Adapter`."""
        renamed: dict[ast.expr | ast.stmt, str] = {}
        is_function = isinstance(root, ast.FunctionDef)
        used = free_names(ast.unparse(root)) | (set() if is_function else set(bound_names(root)))
        for node in ast.walk(root):
            if isinstance(node, ast.Attribute) and (copied := self._module_named(file, node.value)):
                renamed[node] = self.name_of_global(copied, node.attr)
            elif isinstance(node, ast.ImportFrom) and (ours := our_module(node.module or "")):
                # An import inside a function. The script has the definitions as globals.
                pairs = [
                    (a.asname or a.name, self.name_of_global(ours, a.name)) for a in node.names
                ]
                renamed[node] = "; ".join(f"{a} = {b}" for a, b in pairs if a != b) or "pass"
            elif isinstance(node, ast.Name) and node.id in used:
                if (name := self.name_of_global(file, node.id)) != node.id:
                    renamed[node] = name
        return renamed

    def _module_named(self, file: SourceFile, node: ast.expr) -> SourceFile | None:
        """The copied module that an expression such as `tensorsan.adapter` stands for."""
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        binder = file.binders.get(root.id, [None])[-1] if isinstance(root, ast.Name) else None
        if not isinstance(binder, ast.Import | ast.ImportFrom):
            return None
        name, dot, rest = ast.unparse(node).partition(".")
        alias = next(each for each in binder.names if name in bound_names(each))
        module = alias.name if alias.asname else name
        if isinstance(binder, ast.ImportFrom):
            module = f"{self._absolute(file, binder)}.{alias.name}"
        return self._copied_module(module + dot + rest)


def _order_of_imports(line: str) -> tuple[bool, bool, str]:
    package = line.split()[1].partition(".")[0]
    return package not in sys.stdlib_module_names, line.startswith("from"), line


def _only_defines(statement: ast.stmt) -> bool:
    """Whether a statement matters only to code that uses the names which it binds."""
    if isinstance(statement, ast.Assign):
        # `context = library.init()` is needed even if nothing uses `context`.
        has_call = any(isinstance(node, ast.Call) for node in ast.walk(statement))
        return not has_call and all(isinstance(x, ast.Name | ast.Tuple) for x in statement.targets)
    return isinstance(
        statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.AnnAssign
    )
