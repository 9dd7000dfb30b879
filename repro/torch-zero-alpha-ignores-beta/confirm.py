"""With alpha 0, a large addmv or baddbmm in bfloat16 leaves its result unwritten.

It needs a processor on which PyTorch gives these products to oneDNN, such as one with AVX-512.
"""

import sys

import torch

if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
    sys.exit(77)


def ones(*shape):
    return torch.ones(shape, dtype=torch.bfloat16)


results = {
    "addmv": torch.addmv(ones(1), ones(1, 8192), ones(8192), alpha=0, beta=2),
    "baddbmm": torch.baddbmm(ones(2, 32, 32), ones(2, 32, 32), ones(2, 32, 32), alpha=0, beta=2),
}
wrong = [f"{name} gave {c.flatten()[0].item()}" for name, c in results.items() if (c != 2).any()]
if wrong:
    print("0 * product + 2 * 1 is 2, but", " and ".join(wrong))
    sys.exit(10)
