"""PyTorch ships no tests, but it does ship their inputs: the samples of its OpInfo database."""

import contextlib
import functools
import importlib
import importlib.util
import itertools
import sys
import unittest
from types import ModuleType
from typing import Any

from tensorsan.recording.examples import Batch, Example
from tensorsan.recording.hooks import Hooks
from tensorsan.recording.recorder import Recorder

# Each type with whether its samples ask for gradients. Kernels often differ in both.
_VARIANTS = (
    ("float32", True),
    ("float64", False),
    ("int64", False),
    ("complex64", False),
    ("bfloat16", False),
    ("uint8", False),
    ("bool", False),
)
_MOST_SAMPLES = 400
# The in-place and `out=` forms are run for only this many, since they share most of the kernel.
_SAMPLES_IN_OTHER_FORMS = 3


@functools.cache
def operators() -> dict[str, Any]:
    if importlib.util.find_spec("expecttest") is None:
        # The database imports it for a base class of tests that are not run here.
        stand_in = sys.modules["expecttest"] = ModuleType("expecttest")
        vars(stand_in).update(TestCase=unittest.TestCase, ACCEPT=False)
    database = importlib.import_module("torch.testing._internal.common_methods_invocations")
    return {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in database.op_db}


def _call_through_wrapper(hooks: Hooks, wrapper: Any, args: Any, kwargs: Any) -> Any:
    """Many entries wrap their operator in a function of the database's own."""
    torch = sys.modules["torch"]

    class Calls(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = getattr(function, "__name__", "_")
            if args and isinstance(args[0], torch.Tensor):
                if name == "__getitem__":
                    return hooks.owner(args[0])[args[1]]
                if getattr(torch.Tensor, name, None) is function:
                    function, args = getattr(hooks.owner(args[0]), name), args[1:]
            return hooks.callee(function)(*args, **(kwargs or {}))

    with Calls():
        return wrapper(*args, **kwargs)


def _run_sample(hooks: Hooks, op: Any, sample: Any, in_all_forms: bool) -> None:
    torch = sys.modules["torch"]
    args, kwargs = (sample.input, *sample.args), sample.kwargs
    function = hooks.callee(op.op)
    if function is op.op:
        _call_through_wrapper(hooks, op.op, args, kwargs)
        return
    result = function(*args, **kwargs)
    if not in_all_forms or not isinstance(result, torch.Tensor) or result.requires_grad:
        return
    if op.supports_out:
        hooks.callee(op.op)(*args, **kwargs, out=torch.zeros_like(result))
    name = getattr(op.inplace_variant, "__name__", "")
    if hasattr(torch.Tensor, name) and not sample.broadcasts_input:
        hooks.callee(getattr(hooks.owner(sample.input.clone()), name))(*sample.args, **kwargs)


def opinfo_examples(batch: Batch, hooks: Hooks, recorder: Recorder) -> list[Example]:
    torch = sys.modules["torch"]

    def run(op: Any, dtype: Any, requires_grad: bool, _: Example | None) -> None:
        samples = op.sample_inputs("cpu", dtype, requires_grad=requires_grad, set_seed=False)
        for number, sample in enumerate(itertools.islice(samples, _MOST_SAMPLES)):
            recorder.forget_repeats()
            # The database lists the samples that are known to fail elsewhere.
            with contextlib.suppress(Exception):
                _run_sample(hooks, op, sample, number < _SAMPLES_IN_OTHER_FORMS)

    examples = []
    for name in batch.members:
        op = operators()[name]
        supported = op.supported_dtypes("cpu")
        variants = [(getattr(torch, dtype), grad) for dtype, grad in _VARIANTS]
        variants = [variant for variant in variants if variant[0] in supported]
        for dtype, grad in variants or [(d, False) for d in sorted(supported, key=str)[:1]]:
            example = functools.partial(run, op, dtype, grad and op.supports_autograd)
            examples.append(Example(f"OpInfo {name}", example, name))
    return examples
