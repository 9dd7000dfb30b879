"""tvm_ffi.from_dlpack never calls the deleter when the Python tensor cannot be allocated.

The capsule is consumed into a native handle first, and nothing releases that handle if
make_tensor_from_chandle then fails to allocate the object that would own it.

Upstream: no report found.
"""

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


def consume(failing):
    """Imports with one Python allocation failing (None: none). Returns (raised, released)."""
    memory = np.ones(4)  # The export keeps this alive until its deleter is called.
    watcher = weakref.ref(memory)
    capsule = memory.__dlpack__()  # Made beforehand, so that a leak cannot be NumPy's.
    raised = False
    try:
        if failing is not None:
            _testcapi.set_nomemory(failing, failing + 1)
        tvm_ffi.from_dlpack(capsule)
    except (MemoryError, SystemError):  # Some failed allocations surface as the latter.
        raised = True
    finally:
        _testcapi.remove_mem_hooks()
    del capsule, memory
    gc.collect()  # Also empties the free lists, so every call counts the same allocations.
    return raised, watcher() is None


assert consume(None) == (False, True), "an ordinary import should release its memory"
for failing in range(32):
    raised, released = consume(failing)
    if raised and not released:
        print(f"allocation {failing} of from_dlpack failed, and the deleter was never called")
        sys.exit(10)
