"""An array made from `__array_struct__` keeps the struct's NOTSWAPPED bit among its own flags.

Its views inherit the bit, so a view in the other byte order is exported as if it were native.
"""

import sys
from types import SimpleNamespace

import numpy as np


def through_struct(array: np.ndarray) -> np.ndarray:
    return np.asarray(SimpleNamespace(__array_struct__=array.__array_struct__))


imported = through_struct(np.array([1, 2], np.int32))
swapped = imported.view(imported.dtype.newbyteorder())
received = through_struct(swapped)
if received.tolist() != swapped.tolist():
    print(f"{swapped.tolist()} arrived as {received.tolist()}")
    sys.exit(10)
