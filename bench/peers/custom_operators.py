"""Peer: torch.library.opcheck on each function as a custom operator. Exits 1 on failure.

opcheck makes no inputs, so it gets a plain tensor and a strided one, as its tutorial advises.
"""

from collections.abc import Callable
from typing import Any

import numpy
import torch

from array_calls import OF_MATRICES, OF_VECTORS


def check(name: str, function: Callable[[Any], Any], plain: Any, strided: Any) -> None:
    def kernel(tensor: Any) -> Any:
        return torch.from_numpy(numpy.array(function(tensor.numpy()), "float32"))

    mutated = ("x",) if name == "clip" else ()
    schema = f"(Tensor{'(a!)' * len(mutated)} x) -> Tensor"
    operator = torch.library.custom_op(f"peer::{name}", kernel, mutates_args=mutated, schema=schema)
    shape = kernel(plain.clone()).shape
    operator.register_fake(lambda tensor: tensor.new_empty(shape))
    for sample in (plain, strided):
        torch.library.opcheck(operator, (sample,))


def main() -> None:
    for name, function in OF_VECTORS.items():
        check(name, function, torch.arange(5.0), torch.arange(10.0)[::2])
    for name, function in OF_MATRICES.items():
        check(name, function, torch.arange(6.0).view(2, 3), torch.arange(6.0).view(3, 2).T)


if __name__ == "__main__":
    main()
