"""tvm_ffi.from_dlpack calls into a C exchange table without checking its major version.

No upstream report is known.
"""

import ctypes
import os

import numpy
import tvm_ffi

Entry = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class Table(ctypes.Structure):
    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("prev_api", ctypes.c_void_p),
        ("entries", Entry * 5),
    ]


@Entry
def entry(first, second):
    print("an entry of a version 2.0 table was called", flush=True)
    os._exit(10)


table = Table(2, 0, None, (entry,) * 5)
name = b"dlpack_exchange_api"
new_capsule = ctypes.pythonapi.PyCapsule_New
new_capsule.restype = ctypes.py_object
new_capsule.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]


class FromTheFuture:
    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), name, None)

    def __dlpack__(self, **keywords):
        return numpy.zeros(2).__dlpack__(**keywords)

    def __dlpack_device__(self):
        return (1, 0)


tvm_ffi.from_dlpack(FromTheFuture())
