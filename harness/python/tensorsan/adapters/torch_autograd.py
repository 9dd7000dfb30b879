"""The autograd operations of the PyTorch adapter."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import torch

from tensorsan._support import hand_over

Callback = Callable[..., None]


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
    def pack(tensor: Any) -> Any:
        if kind == "pack":
            callback(tensor)
        # Keeping the tensor itself would make a cycle that PyTorch documents as a leak.
        return tensor.detach()

    def unpack(packed: Any) -> Any:
        if kind == "unpack":
            callback(packed)
        return packed

    return hand_over(pack), hand_over(unpack)


def _saved_slots(tensor: Any, prefix: str) -> list[str]:
    return [name for name in dir(tensor.grad_fn) if name.startswith(prefix)]


def _run_backward(output: Any, gradient: Any, retain: bool) -> None:
    # The engine's own entry: the wrapper in torch.autograd imports SymPy, for seconds, when it is
    # given a gradient.
    engine: Any = torch.autograd.Variable._execution_engine
    engine.run_backward(
        (output,), (gradient,), retain, False, (), allow_unreachable=True, accumulate_grad=True
    )


class Autograd:
    _lacks: tuple[str, ...] = ("vjp",)
    _scopes_entered = False

    def _prepare_autograd(self) -> None:
        if hasattr(torch._C, "_acc"):
            torch.utils.backend_registration._setup_privateuseone_for_python_backend("fake")
        else:
            self._lacks += ("on_device_thread",)

    def prepare_vjp(self) -> None:
        """Imports what the first call would. Making that call would start threads."""
        with contextlib.suppress(ImportError):
            for module in ("func", "_dynamo", "fx.experimental.symbolic_shapes"):
                importlib.import_module(f"torch.{module}")
            self._lacks = tuple(name for name in self._lacks if name != "vjp")

    def on_device_thread(self, work: Callable[[], None]) -> None:
        output = _OnDeviceThread.apply(torch.zeros(1, requires_grad=True), work)
        _run_backward(output, torch._C._acc.create_empty_tensor((1,), torch.float32), False)

    def settle(self) -> None:
        # Backward restores the stack of scopes, so only PyTorch knows how many are open.
        with contextlib.suppress(RuntimeError):
            while self._scopes_entered:
                torch._C._autograd._pop_saved_tensors_default_hooks()
        self._scopes_entered = False

    def parameter(self, tensor: Any) -> Any:
        return tensor.detach().requires_grad_()

    def forward(self, tensor: Any, function: str) -> Any:
        if function == "square":
            return tensor * tensor
        return tensor.exp() if function == "exp" else tensor * 3

    def function(self, tensor: Any, callback: Callback, during: str) -> Any:
        return _RunsCallback.apply(tensor, hand_over(lambda given: callback(given)), during)

    def backward(self, tensor: Any, retain: str, device: str) -> None:
        def work() -> None:
            _run_backward(tensor, torch.ones_like(tensor), retain == "yes")

        if device == "yes" and "on_device_thread" not in self._lacks:
            self.on_device_thread(work)
        else:
            work()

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
        slot = getattr(tensor.grad_fn, _saved_slots(tensor, "_raw_saved_")[0])
        (slot[0] if isinstance(slot, tuple) else slot).register_hooks(*_saved_hooks(callback, kind))
        return lambda: None

    def scope(self, callback: Callback, kind: str) -> Any:
        scope = torch.autograd.graph.saved_tensors_hooks(*_saved_hooks(callback, kind))
        self._scopes_entered = True
        scope.__enter__()
        return lambda: scope.__exit__(None, None, None)

    def unhook(self, undo: Callable[[], None]) -> None:
        undo()

    def inspect(self, tensor: Any) -> None:
        for name in _saved_slots(tensor, "_saved_") + _saved_slots(tensor, "_raw_saved_"):
            with contextlib.suppress(RuntimeError, ArithmeticError):
                saved = getattr(tensor.grad_fn, name)
                for slot in saved if isinstance(saved, tuple) else (saved,):
                    fields = dir(slot) if name.startswith("_raw") else []
                    for field in fields:
                        getattr(slot, field)

    def argument(self, given: Any) -> Any:
        return given.detach()
