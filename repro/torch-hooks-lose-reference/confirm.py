"""Leaving saved_tensors_hooks from inside its unpack hook costs the hooks a reference.

The backward pass works on a copy of the thread's stack of hooks. That copy owns no references,
yet popping from it releases them. A hook is then freed while in use, and a later collection
crashes. This script counts references, because the crash does not always show.

Upstream: https://github.com/pytorch/pytorch/issues/130734
"""

import os
import sys

import torch

if not hasattr(getattr(torch.autograd, "graph", None), "saved_tensors_hooks"):
    print("this PyTorch has no saved_tensors_hooks")
    sys.exit(77)


def pack(tensor):
    return tensor


def unpack(tensor):
    scope.__exit__(None, None, None)
    return tensor


def differentiate():
    with scope:
        result = torch.tensor(0.5, requires_grad=True).exp()  # Saves exactly one tensor.
        result.backward()


scope = torch.autograd.graph.saved_tensors_hooks(pack, unpack)
spare_references = [(pack, unpack) for _ in range(8)]  # So that a loss frees nothing yet.
before = sys.getrefcount(unpack)
differentiate()
after = sys.getrefcount(unpack)
if after < before:
    print(f"the unpack hook went from {before} references to {after}", flush=True)
    os._exit(10)  # An orderly shutdown would free the hooks too early.
