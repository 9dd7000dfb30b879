"""`__array_struct__` gives the item size in bytes, but for text NumPy reads it as characters.

The imported array has elements four times as large, on the same memory.
"""

import sys
from types import SimpleNamespace

import numpy as np

sent = np.array(["a", "b"], "U1")
received = np.asarray(SimpleNamespace(__array_struct__=sent.__array_struct__))
if received.ctypes.data == sent.ctypes.data and received.nbytes > sent.nbytes:
    print(f"{sent.nbytes} bytes of {sent.dtype} arrived as {received.nbytes} of {received.dtype}")
    sys.exit(10)
