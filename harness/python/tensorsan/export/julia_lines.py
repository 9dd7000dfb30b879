"""Shows a call into Julia in a report. Such a finding has no script: it needs the bridge."""

from tensorsan.export.descriptors import numbers
from tensorsan.export.transcript import Call

JULIA = "julia"


def _number(value: complex) -> str:
    return f"complex({value.real}, {value.imag})" if isinstance(value, complex) else str(value)


def julia_call(call: Call, arguments: list[str]) -> str:
    """The names are those of the functions of the bridge and of host.jl.

    The result is valid syntax in Python too, so that it can be part of a Python line.
    """
    if call.method == "create":
        contents = call.arguments[0]
        name = contents["dtype"]["name"]
        spelled = {"complex64": "ComplexF32", "complex128": "ComplexF64"}
        element = spelled.get(name) or name.capitalize().replace("Ui", "UI")
        values = ", ".join(map(_number, numbers(contents, as_bits=False)))
        # A Julia array's axes are a tensor's in reverse.
        shape = tuple(reversed(contents["shape"]))
        if not values:
            return f"zeros({element}, {shape})"
        return (
            f"{element}[{values}]" if len(shape) == 1 else f"reshape({element}[{values}], {shape})"
        )
    if call.method == "collect":
        return f"GC.gc({'true' if call.arguments[0] else 'false'})"
    more = call.arguments[1] if len(call.arguments) > 1 else []
    numbers_given = [str(tuple(each) if isinstance(each, list) else each) for each in more]
    return f"{call.method}({', '.join([arguments[0], *numbers_given])})"
