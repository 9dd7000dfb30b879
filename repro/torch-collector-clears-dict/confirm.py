"""The cycle collector wipes the attributes of a tensor that C++ still owns.

A tensor's Python object is meant to survive while C++ holds the tensor. When its last Python
reference was in an unreachable cycle, the collector cleared the object all the same.

Upstream: https://github.com/pytorch/pytorch/issues/136358
"""

import gc
import sys

import torch


def attach_gradient(parameter):
    """Leaves the gradient owned by the parameter, in C++, and by a cycle of garbage."""
    gradient = torch.zeros_like(parameter)
    gradient.label = "kept"
    parameter.grad = gradient
    garbage = [gradient]
    garbage.append(garbage)


gc.disable()  # An earlier collection could change the order in which the objects are cleared.
parameter = torch.ones(3, requires_grad=True)
attach_gradient(parameter)
gc.collect()
try:
    label = parameter.grad.label
except (AttributeError, RuntimeError) as error:
    print(f"after a collection, the gradient's attribute is gone: {error}")
    sys.exit(10)
assert label == "kept"
