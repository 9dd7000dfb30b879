"""Writes the steps on a C library as C++, which uses supervisor/export/helpers/library.hpp.

A tensor of the library's is a `Tensor`. One of the native runtime's, or a capsule, is an `Array`.
"""

import ast
import math
from dataclasses import replace
from typing import Any

from tensorsan.export import Unsupported
from tensorsan.export.descriptors import Fields, guard_of, numbers, unusual_fields
from tensorsan.export.lines import Line, indented, lines_of
from tensorsan.export.python_script import RACES
from tensorsan.export.transcript import NATIVE, SUPPORT, Call, Handle, Step, Transcript

_EDITS = {
    "byte_offset": "m.dl_tensor.data = (char*)m.dl_tensor.data - (m.dl_tensor.byte_offset = {}U);",
    "device": "m.dl_tensor.device = {{DLDeviceType({0[0]}), {0[1]}}};",
    "version": "m.version = {{{0[0]}, {0[1]}}};",
    "flags": "m.flags = {}U;",
    "deleter": "m.deleter = nullptr;",
    "context": "m.manager_ctx = nullptr;",
    "data": "m.dl_tensor.data = (void*){};",
    "ndim": "m.dl_tensor.ndim = {};",
    **{part: f"m.dl_tensor.dtype.{part} = {{}};" for part in ("code", "bits", "lanes")},
}
_QUESTIONS = {
    "values": "values({})",
    "shape": "{}.shape",
    "dtype": "type_name({})",
    "address": "(void*){}.first",
    "is_writable": "!({}.flags & 1)",
    "descriptor": "struct_of({})",
    "check_export": "{}",
}
_AXES = ("shape", "strides")
_OPERATORS = {ast.Eq: "==", ast.NotEq: "!=", ast.And: "&&", ast.BitAnd: "&"}


def _braced(items: Any) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _element_type(dtype: Fields) -> str:
    named = {"float32": "float", "float64": "double", "bool": "bool"}
    if dtype["name"] not in named and not dtype["encoding"].endswith("signed_int"):
        raise Unsupported(f"C++ has no plain type for {dtype['name']}")
    return named.get(dtype["name"], f"{dtype['name']}_t")


def _layout(view: Fields) -> str:
    dtype = view["dtype"]
    strides = [stride // dtype["size"] for stride in view["strides"]]
    return f"{_braced(dtype['dlpack'])}, {_braced(view['shape'])}, {_braced(strides)}"


def _edited(array: str, fields: Fields) -> str:
    """An expression for an export of the array that has these fields."""
    edits = []
    for name, value in fields.items():
        if name in _AXES:
            listed = "nullptr" if value is None else f"numbers({_braced(value)})"
            edits.append(f"m.dl_tensor.{name} = {listed};")
        elif name in _EDITS and value is not None:
            edits.append(_EDITS[name].format(value))
    edit = f", [](Managed& m) {{ {' '.join(edits)} }}" * bool(edits)
    return f"lend({array}{edit})"


class CppWriter:
    def __init__(self, transcript: Transcript, library: str, kind: str, is_exact: bool) -> None:
        self._transcript = transcript
        self._library = library
        self._kind = kind
        self._is_exact = is_exact
        self._results: dict[Call, str] = {}
        self._lines: list[str] = []

    def listing(self, failing_step: int) -> list[Line]:
        lines: list[Line] = []
        for step in self._transcript.steps:
            own = self._step(step) if step.index >= 0 or failing_step < 0 else []
            remark = f"  // on the thread {step.thread}" * (step.thread != "main")
            lines += [replace(line, text=line.text + remark) for line in own]
        return lines + self._final_check()

    def script(self, path: str) -> str:
        """`path` is a C++ literal for the library's file."""
        transcript = self._transcript
        if any(step.fail_allocation for step in transcript.steps):
            raise Unsupported("it needs an allocation to fail inside a C library")
        made = [step.result for step in transcript.steps if step.result]
        lines = [Line(f"{self._type_of(handle)} {handle.name};") for handle in made]
        start = transcript.start_of_race() if transcript.is_threaded else len(transcript.steps)
        threads: dict[str, list[Line]] = {}
        for at, step in enumerate(transcript.steps):
            if at < start:
                lines += self._step(step)
            elif step.index >= 0:
                threads.setdefault(step.thread, []).extend(self._step(step))
        if threads:
            bodies = ["[&] { " + " ".join(x.text for x in body) + " }" for body in threads.values()]
            lines += lines_of("race({" + ",\n      ".join(bodies) + "});")
        count = RACES if transcript.is_threaded else transcript.repeats
        run = "alarm(10), " * (self._kind == "deadlock") + "may_be_refused(steps);"
        main = [f"load({path});", f"for (int i = 0; i < {count}; ++i) " * (count > 1) + run]
        code = [Line("void steps() {"), *indented(lines, 2), *lines_of("}\n\nint main() {")]
        code += [*indented([*map(Line, main), *self._final_check()], 2), Line("}")]
        return "\n".join(line.text for line in code)

    def _type_of(self, handle: Handle) -> str:
        return "Tensor" if (handle.runtime, handle.sort) == (self._library, "tensor") else "Array"

    def _final_check(self) -> list[Line]:
        check = self._transcript.check
        if check is None or check.step is not None:
            return []
        return [Line(text, is_check=True) for text in self._assertion(check.assertion, {}, None)[1]]

    def _step(self, step: Step) -> list[Line]:
        self._lines = []
        for call in step.calls:
            self._results[call] = value = self._value(call)
            if call.handle:
                self._lines.append(f"{call.handle.name} = {value};")
                self._results[call] = call.handle.name
        pending = [call for call in step.calls if not call.handle and self._results[call]]
        used = [each for call in step.calls for each in call.arguments if isinstance(each, Call)]
        self._lines += [self._results[call] + ";" for call in pending if call not in used]
        is_released = any(call.method == "release" for call in step.calls)
        if step.effect == "ends" and not is_released and step.operands:
            self._lines.append(f"{step.operands[0].name} = {{}};")
        if step.result and not step.keeps_result:
            self._lines.append(f"{step.result.name} = {{}};")
        if self._lines and any(call.status == "raised" for call in step.calls):
            self._lines[-1] = f"may_be_refused([&] {{ {self._lines[-1]} }});"
        before, after = self._check_of(step)
        own = [Line(text, step.index) for text in self._lines]
        checks = [[Line(text, step.index, True) for text in part] for part in (before, after)]
        return checks[0] + own + checks[1]

    def _check_of(self, step: Step) -> tuple[list[str], list[str]]:
        check = self._transcript.check
        if check is None or check.step is not step or self._transcript.is_threaded:
            return [], []
        subject = check.victim or step.result or next(iter(step.operands), None)
        handles = {"subject": subject, "operand": next(iter(step.operands), None)}
        names = {role: self._array(handle) for role, handle in handles.items() if handle}
        names.setdefault("operand", "source")
        names["last"] = self._results[step.calls[-1]] if step.calls else ""
        assertion = check.assertion
        if subject is step.result:
            assertion = assertion.replace("before(values(subject))", "expected")
        return self._assertion(assertion, names, step.expected)

    def _assertion(
        self, assertion: str, names: dict[str, str], expected: Fields | None
    ) -> tuple[list[str], list[str]]:
        before: list[str] = []

        def spelled(node: ast.expr) -> str:
            match node:
                case ast.Name(id="expected") if expected:
                    values = numbers(expected, as_bits=False)
                    return _braced("NAN" if value is None else value for value in values)
                case ast.Name(id=name):
                    return names.get(name, name)
                case ast.Constant(value=str() as words):
                    return '"' + words.replace("\\", "\\\\").replace('"', '\\"') + '"'
                case ast.Constant(value=value):
                    return str(value).lower()
                case ast.Tuple(elts=items):
                    return _braced(map(spelled, items))
                case ast.Attribute(value=owner, attr=name):
                    return f"{spelled(owner)}.{name}"
                case (
                    ast.BoolOp(op=sign, values=[left, right])
                    | ast.BinOp(op=sign, left=left, right=right)
                    | ast.Compare(ops=[sign], left=left, comparators=[right])
                ):
                    return f"({spelled(left)} {_OPERATORS[type(sign)]} {spelled(right)})"
                case ast.Call(func=ast.Name(id="before"), args=[asked]):
                    before.append(f"const auto before{len(before)} = {spelled(asked)};")
                    return f"before{len(before) - 1}"
                case ast.Call(func=ast.Name(id=name), args=arguments):
                    given = ", ".join(map(spelled, arguments))
                    return _QUESTIONS.get(name, name + "({})").format(given)
            raise Unsupported("its check cannot be written in C++")

        statements = [
            each.value for each in ast.parse(assertion).body if isinstance(each, ast.Expr)
        ]
        return before, [spelled(statement) + ";" for statement in statements]

    def _code(self, argument: Any) -> str:
        return argument.name if isinstance(argument, Handle) else self._results[argument]

    def _array(self, handle: Handle) -> str:
        is_theirs = self._type_of(handle) == "Tensor"
        return f"borrow(to_dlpack({handle.name}))" if is_theirs else handle.name

    def _offered(self, argument: Any) -> str:
        """An expression for a DLManagedTensorVersioned*."""
        return f"lend({argument.name})" if isinstance(argument, Handle) else self._code(argument)

    def _value(self, call: Call) -> str:
        """An expression for the result, if there is one. Other statements go to `_lines`."""
        subject, *more = call.arguments or [None]
        side = "library" if call.runtime == self._library else call.runtime
        if side not in ("library", NATIVE, SUPPORT):
            raise Unsupported(f"it mixes a C library with {call.runtime}")
        match side, call.method:
            case _, "create":
                view, contents = call.arguments
                values = numbers(contents, as_bits=False)
                gap, guard = guard_of(view["address"], len(values) * view["dtype"]["size"])
                placed = f", {gap}, {str(guard == 'before').lower()}" * (side == NATIVE)
                array = f"array_of<{_element_type(view['dtype'])}>({_braced(values)}{placed})"
                array = f"with_layout({array}, {_layout(view)})"
                if side == "library":
                    return f"copy_into_library({array})"
                return f"read_only({array})" if view["read_only"] else array
            case "library", "from_dlpack":
                return f"from_dlpack({self._offered(subject)})"
            case "library", "to_dlpack":
                return f"to_dlpack({self._code(subject)})"
            case "library", "read":
                return f"read_out({self._code(subject)})"
            case "native", "read":
                return f"values({self._code(subject)})"
            case "native", "view":
                old, new = more
                offset = new["address"] - old["address"]
                array = f"with_layout({self._code(subject)}, {_layout(new)}, {offset})"
                return f"read_only({array})" if new["read_only"] else array
            case "native", "producer":
                view, export, _ = more
                return _edited(self._code(subject), self._fields(export, view))
            case "native", "forged":
                return self._forged(subject, more[0])
            case ("native", "from_dlpack" | "consume") | ("support", "export"):
                return f"borrow({self._offered(subject)})"
            case "support", "CapsuleExporter":
                return self._offered(subject)
            case "native", "release" if isinstance(subject, Handle):
                self._lines.append(f"{subject.name} = {{}};")
            case "native", "inspect":
                if isinstance(subject, Handle) and (self._is_exact or call.status == "running"):
                    self._lines.append(f"may_be_refused([&] {{ {self._array(subject)}; }});")
            case ("support", _) | ("native", "release"):
                pass  # Python's collector does nothing to these tensors.
            case _:
                raise Unsupported(f"the native runtime's `{call.method}` cannot be written in C++")
        return ""

    def _fields(self, export: Fields | None, view: Fields | None) -> Fields:
        if export and "ndim" not in export:
            # Of a newer major version nothing past the flags may be read.
            return {"version": export["version"], "shape": None, "strides": None, "data": 8}
        fields = unusual_fields(export, view) if export else {}
        return fields | ({"data": 4096} if view and "device" in fields else {})

    def _forged(self, memory: Fields, export: Fields) -> str:
        gap, guard = guard_of(memory["address"], memory["size"])
        placed = f"{memory['size']}, {gap}, {str(guard == 'before').lower()}"
        fields = self._fields(export, None)
        kind = [fields.pop(part, 1) for part in ("code", "bits", "lanes")]
        shape, strides = (fields.pop(part) if fields.get(part) else [] for part in _AXES)
        if fields.get("ndim") == len(shape):
            del fields["ndim"]
        layout = ", ".join(map(_braced, (kind, shape, strides)))
        self._lines.append(f"source = with_layout(guarded({placed}), {layout}, {memory['first']});")
        view, elements = memory["view"], memory["elements"]
        values = numbers(elements, as_bits=False) if elements else []
        offsets = [0]
        for extent, stride in zip(view["shape"], view["strides"], strict=False):
            is_whole = len(values) == math.prod(view["shape"])
            offsets = [start + at * stride for start in offsets for at in range(extent * is_whole)]
        if values and not offsets:
            ends = zip(view["shape"], view["strides"], strict=True)
            offsets = [0, sum((extent - 1) * stride for extent, stride in ends)]
        for offset, value in zip(offsets, values, strict=False):
            self._lines.append(
                f"put<{_element_type(view['dtype'])}>(source, {offset}, {value or 0});"
            )
        return _edited("take(source)", fields)
