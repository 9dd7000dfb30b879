"""from_dlpack ignores the read-only flag.

PyTorch asks for a versioned capsule, which lets NumPy export read-only memory, and then wraps it
in a writable tensor without copying, refusing or warning.

Upstream: no report found.
"""

import sys
import warnings

import numpy as np
import torch

immutable = bytes(bytearray(8))
array = np.frombuffer(immutable, dtype=np.uint8)
assert not array.flags.writeable
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    try:
        torch.from_dlpack(array).fill_(7)
    except (BufferError, RuntimeError, TypeError):
        sys.exit(0)  # Refusing is correct. NumPy does so when asked for an unversioned capsule.

if any(immutable):
    print(f"a write through the import changed a bytes object, with {len(caught)} warnings")
    sys.exit(10)
