"""A tvm_ffi.Tensor is never released once an allocation has failed inside its __dlpack__.

Upstream: no report found.
"""

import contextlib
import gc
import sys
import weakref

import numpy as np
import tvm_ffi

try:
    import _testcapi
except ImportError:
    print("this Python has no _testcapi, which is needed to make an allocation fail")
    sys.exit(77)


def is_released(failing):
    """Exports an imported array with one Python allocation failing (None: none)."""
    memory = np.ones(64, np.float32)
    array = tvm_ffi.from_dlpack(memory)
    with contextlib.suppress(Exception):
        try:
            if failing is not None:
                _testcapi.set_nomemory(failing, failing + 1)
            array.__dlpack__(max_version=(1, 0))
        finally:
            _testcapi.remove_mem_hooks()
    watcher = weakref.ref(memory)
    del array, memory
    gc.collect()
    return watcher() is None


assert is_released(None), "an ordinary export should release its memory"
for failing in range(32):
    if not is_released(failing):
        print(f"allocation {failing} of __dlpack__ failed, and the array was never released")
        sys.exit(10)
