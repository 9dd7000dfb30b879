"""The structs of dlpack.h, and what a capsule holds."""

import ctypes
from typing import Any

from tensorsan.export.standalone.checks import expect


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class DLManagedTensor(ctypes.Structure):
    _fields_ = [("tensor", DLTensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p)]
    version, flags = (0, 0), 0


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    ]


def name_of(capsule: Any) -> Any:
    ctypes.pythonapi.PyCapsule_GetName.restype = ctypes.c_char_p
    return ctypes.pythonapi.PyCapsule_GetName(ctypes.py_object(capsule))


def rename(capsule: Any, name: bytes) -> None:
    """The capsule keeps the pointer, so `name` must be a constant."""
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), name)


def new_capsule(address: int, name: bytes) -> Any:
    """It has no destructor, and `name` must be a constant."""
    ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
    return ctypes.pythonapi.PyCapsule_New(ctypes.c_void_p(address), name, None)


def pointer_in(capsule: Any) -> Any:
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
    return ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), name_of(capsule))


def managed_in(capsule: Any) -> Any:
    kind = DLManagedTensorVersioned if b"versioned" in name_of(capsule) else DLManagedTensor
    return kind.from_address(pointer_in(capsule))


def layout(managed: Any) -> tuple[Any, ...]:
    """The data pointer, shape and strides of an export."""
    tensor = managed.tensor
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    return hex(tensor.data), tensor.shape[: tensor.ndim], strides


def type_name(managed: Any) -> str:
    tensor = managed.tensor
    names = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
    if tensor.code in names and tensor.lanes == 1:
        return f"{names[tensor.code]}{tensor.bits}"
    return "bool" if tensor.code == 6 else f"code {tensor.code}"


def check_descriptor(managed: Any) -> None:
    tensor = managed.tensor
    expect("ndim is plausible", 0 <= tensor.ndim <= 1024, True)
    expect("it has a shape", tensor.ndim == 0 or bool(tensor.shape), True)
    if tensor.ndim > 0 and tuple(managed.version) >= (1, 2):
        expect("it has strides, as version 1.2 demands", bool(tensor.strides), True)
    expect("no extent is negative", min(layout(managed)[1], default=0) >= 0, True)


def check_capsule(capsule: Any, may_be_versioned: bool = True) -> None:
    names = [b"dltensor", b"dltensor_versioned"] if may_be_versioned else [b"dltensor"]
    is_capsule = type(capsule).__name__ == "PyCapsule"
    expect("it is a capsule with the right name", is_capsule and name_of(capsule) in names, True)
    check_descriptor(managed_in(capsule))
