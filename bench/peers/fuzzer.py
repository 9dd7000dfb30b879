"""Peer: an Atheris harness that reads a sequence of operations from the fuzzer's bytes."""

from collections.abc import Callable

import atheris

from operations import ARGUMENTS, Operation
from pool import Pool

BYTES_A_STEP = 3


def run(operations: list[Operation], begin: Callable[[str], bool], seed: int) -> None:
    def test_one_input(data: bytes) -> None:
        provider = atheris.FuzzedDataProvider(data)
        pool = Pool(begin)
        while provider.remaining_bytes() >= BYTES_A_STEP:
            choice = provider.ConsumeIntInRange(0, len(operations) + 2)
            which = provider.ConsumeIntInRange(0, 7)
            argument = provider.ConsumeIntInRange(0, ARGUMENTS - 1)
            if choice < len(operations):
                pool.apply(operations[choice], which, argument)
            else:
                pool.drop(which)
        pool.finish()

    # Long inputs from the start: libFuzzer's default would spend the budget on one or two steps.
    flags = [f"-seed={seed}", f"-max_len={50 * BYTES_A_STEP}", "-len_control=0"]
    atheris.Setup(["fuzzer", *flags], test_one_input)
    atheris.Fuzz()
