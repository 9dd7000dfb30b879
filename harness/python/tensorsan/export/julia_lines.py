"""Shows a call into Julia in a report. Such a finding has no script: it needs the bridge."""

from tensorsan.export.descriptors import numbers
from tensorsan.export.transcript import Call

JULIA = "julia"


def julia_call(call: Call, arguments: list[str]) -> str:
    """The names are those of the functions of the bridge and of host.jl."""
    if call.method == "create":
        contents = call.arguments[0]
        name = contents["dtype"]["name"]
        spelled = {"complex64": "ComplexF32", "complex128": "ComplexF64"}
        element = spelled.get(name) or name.capitalize().replace("Ui", "UI")
        values = ", ".join(map(str, numbers(contents, as_bits=False))).replace("j", "im")
        # A Julia array's axes are a tensor's in reverse.
        shape = tuple(reversed(contents["shape"]))
        return (
            f"{element}[{values}]" if len(shape) == 1 else f"reshape({element}[{values}], {shape})"
        )
    if call.method == "collect":
        return f"GC.gc({'true' if call.arguments[0] else 'false'})"
    more = call.arguments[1] if len(call.arguments) > 1 else []
    numbers_given = [str(tuple(each) if isinstance(each, list) else each) for each in more]
    return f"{call.method}({', '.join([arguments[0], *numbers_given])})"
