"""a_finalizer_without_gil.py, corrected: the finalizer holds the GIL."""

import ctypes

import numpy as np

with_gil = ctypes.PyDLL(None)


class ForeignWrapper:
    """Owns a reference by its address, and is freed only by the collector."""

    def __init__(self, capsule):
        self.address = ctypes.c_void_p(id(capsule))
        with_gil.Py_IncRef(self.address)
        self.cycle = self

    def __del__(self, drop=with_gil.Py_DecRef):
        drop(self.address)


for epoch in range(7):
    for _ in range(400):
        batch = np.ones(32)
        ForeignWrapper(batch.__dlpack__())
    print(f"epoch {epoch}")
