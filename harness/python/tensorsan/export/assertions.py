"""Turns an oracle's assertion into code. worker/oracles/violation.hpp lists the words in one."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from tensorsan.adapter import Adapter
from tensorsan.export import Unsupported
from tensorsan.export.descriptors import Fields, has_python_numbers, numbers
from tensorsan.export.inliner import Inliner
from tensorsan.export.known_values import Known, parsed
from tensorsan.export.literals import literal
from tensorsan.export.variables import assignment, simplified, temporary

_QUESTIONS = ("values", "last_value", "shape", "dtype", "address", "is_writable")
_ABOUT_EXPORTS = ("descriptor", "check_export")
# In the order in which the worker tries them to find a library's tensor.
_CONSUMERS = {
    "dlpack": "",
    "buffer": "np.asarray(memoryview({}))",
    "arrow": "from_arrow({})",
    "arrow_stream": "from_arrow_stream({})",
    "array_interface": "from_array_interface({})",
    "array_struct": "from_array_struct({})",
    "array_method": "from_array_method({})",
}
# The positions in a tensorsan.Layout.
_ADDRESS, _DTYPE, _SHAPE, _READ_ONLY = 0, 1, 2, 5


@dataclass
class Tensor:
    """Something that an assertion asks about."""

    variable: str
    form: str  # "array" of NumPy's, "capsule", "producer" of ours, or "library".
    adapter: Adapter | None = None
    is_new: bool = False  # The failing step made it.


class AssertionWriter(ast.NodeTransformer):
    def __init__(
        self,
        new_inliner: Callable[[], Inliner],
        tensors: dict[str, Tensor],
        expected: Fields | None,
        is_exact: bool,
    ) -> None:
        self._new_inliner = new_inliner
        self._inliner = new_inliner()
        self._tensors = tensors
        self._expected = expected
        self._is_exact = is_exact
        self._sees_bits = False
        self.before: list[ast.stmt] = []  # What has to run before the failing step.

    def statements(self, assertion: str) -> list[ast.stmt]:
        for statement in ast.parse(assertion).body:
            statement = self.visit(statement)
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, Known)):
                self._inliner.statements.append(statement)
        return simplified(self._inliner.statements, is_pure=True)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == "expected":
            if self._expected is None:
                raise Unsupported("the expected values are not known")
            return parsed(literal(numbers(self._expected, self._sees_bits)))
        return parsed(self._tensors[node.id].variable) if node.id in self._tensors else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        neutral = isinstance(node.op, ast.And)
        kept = [each for each in node.values if getattr(each, "value", None) is not neutral]
        return kept[0] if len(kept) == 1 else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name(id="before"), args=[asked]):
                return self._before(asked)
            case ast.Call(func=ast.Name(id=question), args=[ast.Name(id=who)]):
                if question in _QUESTIONS + _ABOUT_EXPORTS:
                    if who not in self._tensors:
                        raise Unsupported("its check is about a tensor that no variable holds")
                    # A faulty export never became a handle.
                    last = self._tensors.get("last")
                    if question == "check_export" and last and last.form == "capsule":
                        who = "last"
                    return self._answer(question, self._tensors[who])
        self.generic_visit(node)
        return node

    def _before(self, asked: ast.expr) -> ast.expr:
        # A tensor that the failing step made has no past, but the model knows its values.
        if "subject" in self._tensors and self._tensors["subject"].is_new:
            is_values = ast.unparse(asked).startswith("values(") and self._expected is not None
            answer: ast.expr = self.visit(parsed("expected") if is_values else asked)
            return answer
        name = f"before{len(self.before) or ''}"
        after, self._inliner = self._inliner, self._new_inliner()
        value = self.visit(asked)
        self.before += simplified([*self._inliner.statements, assignment(name, value)], True)
        self._inliner = after
        return parsed(name)

    def _answer(self, question: str, tensor: Tensor) -> ast.expr:
        adapter, held = tensor.adapter, tensor.variable
        if adapter and hasattr(adapter, "describe") and question in _QUESTIONS:
            return self._described(question, adapter, parsed(held))
        self._sees_bits = True
        if adapter:
            offer = next((each for each in _CONSUMERS if each in adapter.offers), "dlpack")
            if hasattr(adapter, "expose"):
                exposed = self._inliner.call_method(adapter, "expose", [parsed(held), Known(offer)])
                self._inliner.statements.append(assignment(held := temporary("exposed"), exposed))
            if offer != "dlpack":
                return self._of_array(question, _CONSUMERS[offer].format(held))
            return self._of_exports(question, held)
        if tensor.form == "capsule":
            # Nothing follows, so it may be used up, which takes fewer helpers than reading it.
            if question == "values" and tensor.is_new and self._suits_numpy():
                return self._of_exports(question, f"CapsuleProducer({held})")
            return self._of_capsule(question, held)
        return self._of_array(question, f"{held}.array" if tensor.form == "producer" else held)

    def _described(self, question: str, adapter: Adapter, held: ast.expr) -> ast.expr:
        dtype = self._expected and self._expected["dtype"]
        has_numbers = not dtype or dtype["encoding"] != "opaque"
        if question == "values" and has_numbers and hasattr(adapter, "read"):
            return self._inliner.call_method(adapter, "read", [held])
        if question == "last_value":
            return ast.Call(parsed("last_element"), [held], [])
        layout = self._inliner.call_method(adapter, "describe", [held])

        def part(at: int) -> ast.expr:
            is_spelled = isinstance(layout, ast.Tuple)
            return layout.elts[at] if is_spelled else ast.Subscript(layout, Known(at), ast.Load())  # type: ignore[attr-defined]

        if question == "values":
            self._sees_bits = True
            size = Known(dtype["size"] if dtype else 1)
            return ast.Call(parsed("raw_elements"), [layout, size], [])
        if question == "is_writable":
            flag = part(_READ_ONLY)
            return (
                Known(not flag.value) if isinstance(flag, Known) else ast.UnaryOp(ast.Not(), flag)
            )
        if question == "shape":
            return ast.Call(parsed("tuple"), [part(_SHAPE)], [])
        return part(_ADDRESS if question == "address" else _DTYPE)

    def _suits_numpy(self) -> bool:
        dtype = self._expected and self._expected["dtype"]
        return not self._is_exact and (not dtype or has_python_numbers(dtype))

    def _of_exports(self, question: str, producer: str) -> ast.expr:
        if question == "check_export":
            return parsed(f"check_two_exports({producer})")
        if question == "descriptor" or not self._suits_numpy():
            return self._of_array(question, f"consume(request_capsule({producer}))", True)
        return self._of_array(question, f"np.from_dlpack({producer})")

    def _of_capsule(self, question: str, capsule: str) -> ast.expr:
        special = {
            "check_export": f"check_capsule({capsule})",
            "descriptor": f"managed_in({capsule})",
            "dtype": f"type_name(managed_in({capsule}))",
        }
        if question in special:
            return parsed(special[question])
        return self._of_array(question, f"peek({capsule})")

    def _of_array(self, question: str, array: str, has_struct: bool = False) -> ast.expr:
        answers = {
            "values": f"{array}.tolist()",
            "last_value": f"last_element({array})",
            "shape": f"{array}.shape",
            "dtype": f"type_name(struct_of({array}))" if has_struct else f"dtype_name({array})",
            "address": f"{array}.ctypes.data",
            "is_writable": f"{array}.flags.writeable",
            "descriptor": f"struct_of({array})",
        }
        # `consume` has checked the export.
        return parsed(answers[question]) if question in answers else Known(None)
