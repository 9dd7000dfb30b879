"""How a script says that it has seen the bug."""

import os
from collections.abc import Callable
from typing import Any, NoReturn


def bug(what: str) -> NoReturn:
    print("BUG:", what, flush=True)
    os._exit(10)


def expect(what: str, actual: Any, expected: Any) -> None:
    if actual != expected:
        bug(f"{what}: {actual}, but expected {expected}")


def flat(values: Any) -> list[Any]:
    values = list(values.values()) if isinstance(values, dict) else values
    if isinstance(values, list | tuple):
        return [x for part in values for x in flat(part)]
    return [values]


def expect_values(actual: Any, expected: Any) -> None:
    """An expected None or NaN stands for any value. A null of Arrow's counts as 0."""
    expect("the number of elements", len(flat(actual)), len(flat(expected)))
    for i, (value, wanted) in enumerate(zip(flat(actual), flat(expected), strict=True)):
        if wanted is not None and wanted == wanted:
            expect(f"element {i}", 0 if value is None else value, wanted)


def dtype_name(array: Any) -> str:
    """NumPy's own name leaves the byte order out, and differs by platform for long doubles."""
    name = {"g": "longdouble", "G": "clongdouble"}.get(array.dtype.char, array.dtype.name)
    return str(name) if array.dtype.isnative else f"swapped_{name}"


def last_element(array: Any) -> Any:
    return array[(-1,) * array.ndim].item()


def raised_by(call: Callable[[], Any]) -> str | None:
    try:
        call()
    except Exception as error:
        return type(error).__name__
    return None
