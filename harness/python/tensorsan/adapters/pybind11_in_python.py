"""What reports and scripts show in place of the pybind11 runtime."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorsan.adapters.numpy_adapter import NumpyAdapter


class Pybind11InPython(NumpyAdapter):
    remark = "NumPy stands in for an extension written with pybind11."

    def keep(self, kept: Any, by: str) -> Callable[[], Any]:
        # The collector cannot look into a NumPy array, as it cannot into a C++ object.
        owner = np.empty(1, object)
        owner[0] = kept
        return lambda: owner[0]
