"""Dropping an imported array whose export has a NULL deleter aborts with std::bad_function_call.

DLPack allows a NULL deleter, but JAX calls an empty callback in its place. Memory aligned to 64
bytes is shared, and the process aborts on its release. Other memory is copied, and the import
itself raises the same error as a RuntimeError.

Upstream: no report found.
"""

import ctypes
import gc

import jax.numpy as jnp
import numpy as np

DELETER_AT = 56  # offsetof(DLManagedTensor, deleter) on a 64-bit platform.
get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
get_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
get_pointer.restype = ctypes.c_void_p


class WithoutDeleter:
    """Exports a NumPy array with a NULL deleter, so the memory is never released."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__()
        ctypes.c_void_p.from_address(get_pointer(capsule, b"dltensor") + DELETER_AT).value = None
        return capsule

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


memory = np.ones(256, dtype=np.uint8)
start = -memory.ctypes.data % 64
imported = jnp.from_dlpack(WithoutDeleter(memory[start : start + 17])).block_until_ready()
del imported
gc.collect()  # JAX defers some releases until a collection.
