"""The autograd operations of the PyTorch adapter."""

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from tensorsan._support import hand_over

Callback = Callable[..., Any]  # It returns None.
_HAS_DEVICE_THREAD = hasattr(torch._C, "_acc")

_has_entered_scope = False


class _RunsCallback(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Any, callback: Callback, during: str) -> Any:
        context.save_for_backward(tensor)
        context.callback = callback if during == "backward" else None
        if during == "forward":
            callback(tensor)
        return tensor * 2

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        if context.callback is not None:
            context.callback(context.saved_tensors[0])
        return gradient * 2, None, None


class _OnDeviceThread(torch.autograd.Function):
    """Its output claims another device, so autograd runs its backward on that device's thread."""

    @staticmethod
    def forward(context: Any, anchor: Any, work: Callable[[], None]) -> Any:
        context.work = work
        return torch._C._acc.create_empty_tensor((1,), torch.float32)

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        context.work()
        return None, None


def _saved_hooks(callback: Callback, kind: str) -> tuple[Callback, Callback]:
    # Packing the tensor itself would make a cycle that PyTorch documents as a leak.
    if kind == "pack":
        return hand_over(lambda x: callback(x) or x.detach()), hand_over(lambda x: x)
    return hand_over(lambda x: x.detach()), hand_over(lambda x: callback(x) or x)


def _saved_slots(tensor: Any, prefix: str) -> list[str]:
    return [name for name in dir(tensor.grad_fn) if name.startswith(prefix)]


def _run_backward(output: Any, gradient: Any, retain: bool) -> None:
    # The engine's own entry: the wrapper in torch.autograd imports SymPy, for seconds, when it is
    # given a gradient.
    engine: Any = torch.autograd.Variable._execution_engine
    engine.run_backward(
        (output,), (gradient,), retain, False, (), allow_unreachable=True, accumulate_grad=True
    )


@functools.cache
def _register_fake_device() -> None:
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("fake")


def _run_on_device_thread(work: Callable[[], None]) -> None:
    """Autograd has a thread for each device, even for one that is only pretended."""
    _register_fake_device()
    output = _OnDeviceThread.apply(torch.zeros(1, requires_grad=True), work)
    _run_backward(output, torch._C._acc.create_empty_tensor((1,), torch.float32), False)


def _enter(scope: Any) -> None:
    global _has_entered_scope
    _has_entered_scope = True
    scope.__enter__()


def _leave_all_scopes() -> None:
    """Backward restores the stack of scopes, so only PyTorch knows how many are open."""
    global _has_entered_scope
    with contextlib.suppress(RuntimeError):
        while _has_entered_scope:
            torch._C._autograd._pop_saved_tensors_default_hooks()
    _has_entered_scope = False


def _first_saved(tensor: Any) -> Any:
    slot = getattr(tensor.grad_fn, _saved_slots(tensor, "_raw_saved_")[0])
    return slot[0] if isinstance(slot, tuple) else slot


def _read_saved(tensor: Any) -> None:
    """Reads every attribute of what the tensor's node has saved."""
    for name in _saved_slots(tensor, "_saved_") + _saved_slots(tensor, "_raw_saved_"):
        with contextlib.suppress(RuntimeError, ArithmeticError):
            saved = getattr(tensor.grad_fn, name)
            for slot in saved if isinstance(saved, tuple) else (saved,):
                for field in dir(slot) if name.startswith("_raw") else []:
                    getattr(slot, field)


class Autograd:
    _lacks: tuple[str, ...] = ("vjp",) if _HAS_DEVICE_THREAD else ("vjp", "on_device_thread")

    def prepare_device_thread(self) -> None:
        _register_fake_device()

    def prepare_vjp(self) -> None:
        """Imports what the first call would. Making that call would start threads."""
        with contextlib.suppress(ImportError):
            for module in ("func", "_dynamo", "fx.experimental.symbolic_shapes"):
                importlib.import_module(f"torch.{module}")
            self._lacks = tuple(name for name in self._lacks if name != "vjp")

    def on_device_thread(self, work: Callable[[], None]) -> None:
        _run_on_device_thread(work)

    def settle(self) -> None:
        _leave_all_scopes()

    def parameter(self, tensor: Any) -> Any:
        return tensor.detach().requires_grad_()

    def forward(self, tensor: Any, function: str) -> Any:
        if function == "square":
            return tensor * tensor
        return tensor.exp() if function == "exp" else tensor * 3

    def function(self, tensor: Any, callback: Callback, during: str) -> Any:
        return _RunsCallback.apply(tensor, hand_over(lambda given: callback(given)), during)

    def backward(self, tensor: Any, retain: str, device: str) -> None:
        keeps = retain == "yes"
        if device == "yes" and _HAS_DEVICE_THREAD:
            _run_on_device_thread(lambda: _run_backward(tensor, torch.ones_like(tensor), keeps))
        else:
            _run_backward(tensor, torch.ones_like(tensor), keeps)

    def gradient(self, tensor: Any) -> Any:
        return tensor.grad

    def vjp(self, tensor: Any) -> Any:
        output, pull_back = torch.func.vjp(lambda given: (given * given).sum(), tensor)[:2]
        return pull_back(torch.ones_like(output))[0]

    def hook(self, tensor: Any, callback: Callback, kind: str) -> Any:
        if kind == "tensor":
            return tensor.register_hook(hand_over(lambda gradient: callback(gradient))).remove
        if kind == "node":
            hook = hand_over(lambda _, outputs: callback(outputs[0]))
            return tensor.grad_fn.register_hook(hook).remove
        _first_saved(tensor).register_hooks(*_saved_hooks(callback, kind))
        return lambda: None

    def scope(self, callback: Callback, kind: str) -> Any:
        scope = torch.autograd.graph.saved_tensors_hooks(*_saved_hooks(callback, kind))
        _enter(scope)
        return lambda: scope.__exit__(None, None, None)

    def unhook(self, undo: Callable[[], None]) -> None:
        undo()

    def inspect(self, tensor: Any) -> None:
        _read_saved(tensor)

    def argument(self, given: Any) -> Any:
        return given.detach()
