"""No peer, but the ceiling: the same calls, chosen beforehand, with no check at all."""

import random
from collections.abc import Callable
from typing import Any

from operations import ARGUMENTS, Effect, Operation

STEPS = 20
PROGRAMS = 200
Program = list[tuple[Callable[[Any, int], Any], int, int]]


def _plan(operations: list[Operation], chance: random.Random) -> Program:
    program: Program = []
    results: list[tuple[str, Any]] = [("", None)]
    while len(program) < STEPS:
        operation, slot = chance.choice(operations), chance.randrange(len(results))
        library, array = results[slot]
        is_array = library not in ("", "bytes")
        if operation.takes != library and not (operation.takes == "array" and is_array):
            continue
        argument = chance.randrange(ARGUMENTS)
        try:
            result = operation.call(array, argument)
        except Exception:
            continue
        program.append((operation.call, slot, argument))
        results.append((operation.gives or "nothing", result if operation.gives else None))
    return program


def prepare(operations: list[Operation], seed: int) -> Callable[[], int]:
    """Returns a function that makes the calls once, and says how many they were."""
    # Without what would leave dangling views, or stop an old PyTorch.
    safe = [
        each
        for each in operations
        if each.effect is not Effect.OWNER and each.name not in ("flip", "frombuffer", "matmul")
    ]
    chance = random.Random(seed)
    programs = [_plan(safe, chance) for _ in range(PROGRAMS)]

    def call_all() -> int:
        for program in programs:
            slots = [None]
            for call, slot, argument in program:
                slots.append(call(slots[slot], argument))
        return PROGRAMS * STEPS

    return call_all
