"""Peer: a hand-written loop of round trips, with a forced collection after each drop.

It ends with a sweep over the matrix products.
"""

import itertools
import random
from collections.abc import Callable

from operations import ARGUMENTS, Effect, Operation
from pool import Pool

NEWEST, OLDEST = 0, -1


def run(operations: list[Operation], begin: Callable[[str], bool], seed: int) -> None:
    named = {operation.name: operation for operation in operations}
    shares = [operation for operation in operations if operation.effect is Effect.SHARE]
    back = [share for share in shares if share.gives == "numpy"]
    there = [share for share in shares if share not in back] or back
    views = ("", "slice", "transpose", "flip", "read_only")
    cases = list(itertools.product(range(ARGUMENTS), views, there))
    chance = random.Random(seed)
    chance.shuffle(cases)
    for argument, view, share in cases:
        pool = Pool(begin)
        pool.apply(named["create"], NEWEST, argument)
        if view:
            pool.apply(named[view], NEWEST, chance.randrange(ARGUMENTS))
        for operation in (share, named["export"], chance.choice(back)):
            pool.apply(operation, NEWEST, chance.randrange(ARGUMENTS))
        pool.apply(named["fill"], OLDEST, 7)
        for _ in range(len(pool.entries)):
            pool.drop(0)
            pool.apply(named["collect"], NEWEST, 0)
        pool.finish()
    products = [operation for operation in operations if operation.effect is Effect.PRODUCT]
    sweep = list(itertools.product(products, range(ARGUMENTS)))
    chance.shuffle(sweep)
    for product, argument in sweep:
        Pool(begin).apply(product, NEWEST, argument)
