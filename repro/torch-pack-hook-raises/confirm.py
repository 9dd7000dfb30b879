"""A saved tensor keeps half-installed hooks after its pack hook raises, and reading it crashes.

https://github.com/pytorch/pytorch/pull/189160
"""

import contextlib
import sys

import torch


def refuse(tensor):
    raise KeyError("cannot pack")


weights = torch.ones(3, requires_grad=True)
node = (weights * weights).grad_fn
saved = node._raw_saved_other
if "unpack_hook" not in dir(saved):
    print("this version cannot inspect a saved tensor")
    sys.exit(77)
with contextlib.suppress(KeyError):
    saved.register_hooks(refuse, lambda packed: packed)
for field in ("data", "unpack_hook"):
    with contextlib.suppress(RuntimeError):
        getattr(saved, field)
