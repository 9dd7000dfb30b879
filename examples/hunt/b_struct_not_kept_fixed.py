"""b_struct_not_kept.py, corrected: the struct is kept until its deleter is called."""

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
    exported[ctypes.addressof(managed)] = array, managed
    return Producer(managed)


parameters = [np.ones(4), np.ones(8)]
for step in range(8):
    views = [np.from_dlpack(share(parameter)) for parameter in parameters]
    print(f"step {step}: {sum(view.sum() for view in views)}")
del views
