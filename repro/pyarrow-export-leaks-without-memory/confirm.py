"""A PyArrow export leaks its array when the capsule cannot be allocated.

The managed tensor is built first, and nothing calls its deleter if PyCapsule_New then fails.

Upstream: no report found.
"""

import gc
import sys
import warnings
import weakref

import numpy as np
import pyarrow as pa

try:
    import _testcapi
except ImportError:
    print("this Python has no _testcapi, which is needed to make an allocation fail")
    sys.exit(77)
warnings.simplefilter("ignore")  # Newer versions deprecate the legacy capsule.


def export(failing):
    """Exports with one Python allocation failing (None: none). Returns (raised, released)."""
    memory = np.ones(4)  # The array's buffer keeps this alive, so it shows the release.
    watcher = weakref.ref(memory)
    method = pa.array(memory).__dlpack__
    raised = False
    try:
        if failing is not None:
            _testcapi.set_nomemory(failing, failing + 1)
        method()
    except (MemoryError, SystemError):  # Some failed allocations surface as the latter.
        raised = True
    finally:
        _testcapi.remove_mem_hooks()
    del method, memory
    gc.collect()  # Also empties the free lists, so every call counts the same allocations.
    return raised, watcher() is None


assert export(None) == (False, True), "an ordinary export should release its memory"
for failing in range(32):
    raised, released = export(failing)
    if raised and not released:
        print(f"allocation {failing} of __dlpack__ failed, and the memory was never released")
        sys.exit(10)
