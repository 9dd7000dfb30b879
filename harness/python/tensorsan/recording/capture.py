"""Turns one call into a `Call`: its source and arguments before it runs, its effects after."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tensorsan.recording.arrays import is_tensor
from tensorsan.recording.calls import Call, placeholder
from tensorsan.recording.cutting import cut_down_if_large
from tensorsan.recording.public_names import Name
from tensorsan.recording.spelling import Context, Speller


@dataclass
class Target:
    """Something that an example is about to call."""

    function: str
    run: Callable[..., Any]
    # Either it has a public name, or it is reached through an owner.
    name: Name | None = None
    owner: Any = None
    # With an owner: a method's name, or that of the special method which an operator calls.
    member: str = ""
    is_property: bool = False


def _source(
    speller: Speller,
    target: Target,
    names: list[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> str:
    if target.name is not None:
        return f"{speller.public(target.name)}({speller.arguments(names, args, kwargs)})"
    owner = speller.spell(target.owner, "self")
    if target.is_property:
        return f"{owner}.{target.member}"
    if target.member == "__getitem__":
        return f"{owner}[{speller.subscript(args[0])}]"
    if target.member == "__matmul__":
        return f"{owner} @ {speller.spell(args[0], 'other')}"
    if target.member == "__setattr__":
        return f"setattr({owner}, {args[0]!r}, {speller.spell(args[1], args[0])})"
    member = "" if target.member == "__call__" else f".{target.member}"
    return f"{owner}{member}({speller.arguments(names, args, kwargs)})"


class Capture:
    def __init__(
        self,
        context: Context,
        target: Target,
        names: list[str],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._context = context
        self._owner = target.owner
        # A method that is given something and returns an object has often added it to its owner.
        self._may_add = bool(args or kwargs) and target.member not in ("", "__getitem__")
        self.call = call = Call(target.function)
        self._speller = speller = Speller(context, call)
        call.source = _source(speller, target, names, args, kwargs)
        cut_down_if_large(call)
        for array in call.arrays:
            array.copy_before()
        self._differentiable = [
            (index, array.value) for index, array in enumerate(call.arrays) if array.requires_grad
        ]
        # Any short text may turn out to have named a new file.
        texts = [*speller.paths, *(text for text in speller.strings if 0 < len(text) < 100)]
        self._files = context.files.before(texts)

    @property
    def names_files(self) -> bool:
        return bool(self._speller.paths)

    def finish(self, result: Any) -> bool:
        """Notes what the call did. Says whether a later call could be chained to it."""
        call, files, speller = self.call, self._context.files, self._speller
        for array in call.arrays:
            array.copy_after()
        written = [text for text, state in self._files.items() if files.has_changed(text, state)]
        for index, path in enumerate(speller.paths):
            is_written = path in written
            name = files.name_for_replay(path, call, speller.strings, is_written)
            call.source = call.source.replace(placeholder("p", index), repr(name))
            # A library may have added a suffix to the name, or put off making the file.
            if not is_written and not os.path.exists(path):
                written.append(path)
        if call.raised:
            return False
        for path in written:
            files.note_writer(path, call)
        is_maker = result is not self._owner and self._context.objects.add(result, call)
        # A call that returns no data was probably made for its effect.
        is_change = result is None or result is self._owner or type(result) in (bool, int)
        is_change |= is_maker and self._may_add
        for tracked in speller.used:
            tracked.note(call, is_change)
        if speller.used and is_change:
            files.note_change(call)
        return is_maker or bool(written) or (bool(speller.used) and is_change)

    def backward(self, result: Any) -> Call | None:
        """Runs the backward pass of a differentiable call, and returns it as a second call."""
        call = self.call
        if not self._differentiable or call.is_cut or any(array.written for array in call.arrays):
            return None
        outputs = enumerate(result) if isinstance(result, (tuple, list)) else [(None, result)]
        wanted = [(index, x) for index, x in outputs if is_tensor(x) and x.requires_grad]
        if not wanted:
            return None
        (index, output), torch = wanted[0], sys.modules["torch"]
        inputs = [tensor for _, tensor in self._differentiable]
        started = time.process_time()
        try:
            # The graph is retained, and no `.grad` is set, so the example goes on undisturbed.
            ones = torch.ones_like(output)
            torch.autograd.grad(output, inputs, ones, retain_graph=True, allow_unused=True)
        except Exception:
            return None
        backward = Call(call.function, imports={"torch"}, results=[call])
        backward.microseconds = round((time.process_time() - started) * 1e6)
        backward.arrays = [call.arrays[position] for position, _ in self._differentiable]
        spelled = placeholder("r", 0) + ("" if index is None else f"[{index}]")
        names = ", ".join(placeholder("a", position) for position in range(len(inputs)))
        backward.source = (
            f"torch.autograd.grad({spelled}, [{names}], torch.ones_like({spelled}), "
            "allow_unused=True)"
        )
        return backward
