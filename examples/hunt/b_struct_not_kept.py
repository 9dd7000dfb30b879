"""Models a bug in DLPack.jl: the exporter keeps the array alive, but not its DLManagedTensor.

The consumer holds a pointer to that struct, and later reads the deleter from it. A plain run ends
before the collector has freed one.
"""

import ctypes

import numpy as np
from dlpack_struct import Deleter, ManagedTensor, Producer

exported = {}


@Deleter
def release(address):
    del exported[address]


def share(array):
    managed = ManagedTensor.describing(array, release)
    managed.cycle = managed  # Like any Julia object, it now goes only when the collector runs.
    exported[ctypes.addressof(managed)] = array
    return Producer(managed)


parameters = [np.ones(4), np.ones(8)]
for step in range(8):
    views = [np.from_dlpack(share(parameter)) for parameter in parameters]  # shared
    print(f"step {step}: {sum(view.sum() for view in views)}")
del views
