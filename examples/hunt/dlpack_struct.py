"""A DLPack producer in ctypes, standing in for another language's."""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

Deleter = ctypes.CFUNCTYPE(None, c_void_p)
_CPU, _FLOAT = 1, 2
_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", Deleter),
    ]

    @classmethod
    def describing(cls, array, deleter):
        """`array` is compact, and of float64."""
        shape = (c_int64 * array.ndim)(*array.shape)
        return cls(array.ctypes.data, _CPU, 0, array.ndim, _FLOAT, 64, 1, shape, deleter=deleter)


class Producer:
    """Gives one struct to one consumer."""

    def __init__(self, managed):
        self.managed = managed

    def __dlpack__(self, **_):
        return _new_capsule(ctypes.addressof(self.managed), _NAME, None)

    def __dlpack_device__(self):
        return _CPU, 0
