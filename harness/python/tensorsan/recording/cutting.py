"""Cuts down arrays that are too large to store, for a function that gets no smaller ones."""

import json
import math
import os
import signal

from tensorsan.recording.calls import Call, Unrecordable
from tensorsan.recording.replay import replay

# With base64 and the rest of the line, this much stays under the longest line.
_LARGEST_WHOLE = 160 * 1024
_LARGEST_CUT = 64 * 1024
_TRIAL_SECONDS = 1


def _shortened(call: Call, sides: set[int], shortest: int) -> dict[int, int] | None:
    """The new length of each of these sides, if halving the longest makes the arrays fit."""
    longest = max(sides, default=0)
    while longest >= shortest:
        lengths = {side: min(side, longest) for side in sides}
        sizes = (math.prod(lengths.get(s, s) for s in a.shape) * a.itemsize for a in call.arrays)
        if sum(sizes) <= _LARGEST_CUT:
            return lengths
        longest //= 2
    return None


def cut_down_if_large(call: Call) -> None:
    """Equal sides stay equal, and an integer that equals a side follows it."""
    if sum(array.size for array in call.arrays) <= _LARGEST_WHOLE:
        return
    shapes = [array.shape for array in call.arrays if array.shape]
    largest = max(shapes, key=math.prod, default=(1,))
    every_side = {side for shape in shapes for side in shape}
    # The first side mostly counts samples, and the others may be tied to a model.
    lengths = (
        _shortened(call, {largest[0]}, 16 if len(largest) == 2 else 2)
        or _shortened(call, every_side - set(largest[1:2] if len(largest) > 3 else ()), 2)
        or _shortened(call, every_side, 1)
    )
    if lengths is None or call.objects or any(array.structural for array in call.arrays):
        raise Unrecordable("its arguments are too large, and cannot be cut down")
    for array in call.arrays:
        array.shape = tuple(lengths.get(side, side) for side in array.shape)
    call.integers = [(name, lengths.get(value, value)) for name, value in call.integers]
    call.is_cut = True


def still_runs(line: str) -> bool:
    """Tries a recording in a process of its own, since no example ever made this call."""
    process = os.fork()
    if process == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TRIAL_SECONDS)
            replay(json.loads(line))
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(process, 0)[1] == 0
