"""Models PyCallChainRules.jl#29: another runtime's finalizer drops a reference without the GIL.

Calls through CDLL release the GIL, as Julia's ccall never takes it. A plain run crashes only when
the collector comes round, on some innocent line.
"""

import ctypes

import numpy as np

with_gil, without_gil = ctypes.PyDLL(None), ctypes.CDLL(None)


class ForeignWrapper:
    """Owns a reference by its address, and is freed only by the collector."""

    def __init__(self, capsule):
        self.address = ctypes.c_void_p(id(capsule))
        with_gil.Py_IncRef(self.address)
        self.cycle = self

    def __del__(self):
        without_gil.Py_DecRef(self.address)  # called


for epoch in range(7):
    for _ in range(400):
        batch = np.ones(32)
        ForeignWrapper(batch.__dlpack__())
    print(f"epoch {epoch}")
