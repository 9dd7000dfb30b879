"""The definitions that exported scripts draw on. Each may use only those above it.

They are written for a stranger who reads a bug report, so they are short and have no annotations.
"""

# ruff: noqa: F401

import _testcapi
import array
import contextlib
import ctypes
import gc
import mmap
import os
import signal
import struct
import sys
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import torch

libc = ctypes.CDLL(None)


def restart_with(**variables):
    if any(os.environ.get(name) != value for name, value in variables.items()):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **variables})


def expect(what, actual, expected):
    if actual != expected:
        print(f"BUG: {what}: {actual}, but expected {expected}", flush=True)
        os._exit(10)


def reuse_freed_memory():
    """NumPy caches small buffers instead of freeing them. This overwrites those."""
    for size in range(1, 1024):
        [np.full(size, 0xA5, np.uint8) for _ in range(8)]


def guarded_bytes(size, gap=0, guard="after"):
    """Zeros that have an unreadable page `gap` bytes before or after them."""
    page = mmap.PAGESIZE
    room = ((size + gap) // page + 1) * page
    memory = mmap.mmap(-1, page + room + page, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for address in (start, start + page + room):
        libc.mprotect(ctypes.c_void_p(address), page, 0)
    offset = page + (gap if guard == "before" else room - gap - size)
    return np.ndarray(size, np.uint8, memory, offset)


def guarded(values, gap, guard):
    memory = guarded_bytes(values.nbytes, gap, guard)
    copy = np.ndarray(values.shape, values.dtype, memoryview(memory))
    copy[...] = values
    return copy


def make_unreadable(memory):
    start = memory.ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
    size = memory.ctypes.data + memory.size - start
    libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(size), 0)


def read_only(source):
    view = source.view()
    view.flags.writeable = False
    return view


def elements(source):
    return source.tolist() if hasattr(source, "tolist") else memoryview(source).tolist()


class Lender:
    """Offers a capsule that exists already."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **keywords):
        return self.capsule

    def __dlpack_device__(self):
        return (1, 0)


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


def name_of(capsule):
    ctypes.pythonapi.PyCapsule_GetName.restype = ctypes.c_char_p
    return ctypes.pythonapi.PyCapsule_GetName(ctypes.py_object(capsule))


def rename(capsule, name):
    """The capsule keeps the pointer, so `name` must be a constant."""
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), name)


def managed_in(capsule):
    name = name_of(capsule)
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
    address = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), name)
    kind = DLManagedTensorVersioned if name.endswith(b"versioned") else DLManagedTensor
    return kind.from_address(address)


def layout(managed):
    """The data pointer, shape and strides of an export."""
    tensor = managed.tensor
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    return hex(tensor.data), tensor.shape[: tensor.ndim], strides


def check_descriptor(managed):
    tensor = managed.tensor
    expect("ndim is plausible", 0 <= tensor.ndim <= 1024, True)
    expect("it has a shape", tensor.ndim == 0 or bool(tensor.shape), True)
    if tensor.ndim > 0 and tuple(managed.version) >= (1, 2):
        expect("it has strides, as version 1.2 demands", bool(tensor.strides), True)
    expect("its shape is plausible", all(0 <= n < 2**32 for n in layout(managed)[1]), True)


class Reader:
    """Lets np.asarray see the memory that an export describes."""

    def __init__(self, capsule):
        self.managed = managed_in(capsule)
        tensor = self.managed.tensor
        _, shape, strides = layout(self.managed)
        size = tensor.bits * tensor.lanes // 8
        self.__array_interface__ = {
            "data": (tensor.data + tensor.byte_offset, bool(self.managed.flags & 1)),
            "typestr": {0: "<i", 2: "<f", 5: "<c", 6: "|b"}.get(tensor.code, "<u") + str(size),
            "shape": tuple(shape),
            "strides": tuple(stride * size for stride in strides) if strides else None,
        }


def call_deleter(managed):
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(managed.deleter)(ctypes.byref(managed))


def call_deleter_without_gil(managed):
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(managed.deleter)(ctypes.byref(managed))


def call_deleter_on_c_thread(managed):
    thread, deleter = ctypes.c_ulong(), ctypes.c_void_p(managed.deleter)
    libc.pthread_create(ctypes.byref(thread), None, deleter, ctypes.byref(managed))
    libc.pthread_join(thread, None)


def call_deleter_after_python_ends(managed):
    """As the destructor of a static C++ object would."""
    libc["__cxa_atexit"](ctypes.c_void_p(managed.deleter), ctypes.byref(managed), None)


def consume(capsule, release):
    """Takes the export over as a C++ consumer would. `release` runs when the array dies."""
    reader = Reader(capsule)
    rename(capsule, b"used_dltensor_versioned" if reader.managed.version[0] else b"used_dltensor")
    if reader.managed.deleter:
        weakref.finalize(reader, release, reader.managed).atexit = False
    return np.asarray(reader)


class Edited:
    """A producer that edits each export of a NumPy array."""

    def __init__(self, source, *edits):
        self.source, self.edits = source, edits

    def __dlpack__(self, **keywords):
        capsule = self.source.__dlpack__(**keywords)
        for edit in self.edits:
            edit(capsule)
        return capsule

    def __dlpack_device__(self):
        return (1, 0)


class LegacyOnly(Edited):
    def __dlpack__(self, max_version=None, **keywords):
        return super().__dlpack__(**keywords)


class OldSignature(Edited):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


class Copied(Edited):
    def __dlpack__(self, copy=None, **keywords):
        return super().__dlpack__(copy=copy is not False, **keywords)


class ForeignDevice(Edited):
    def __dlpack__(self, **keywords):
        capsule = super().__dlpack__()
        tensor = managed_in(capsule).tensor
        tensor.device[0], tensor.data = 7, 4096  # Vulkan memory, which the CPU cannot read.
        return capsule

    def __dlpack_device__(self):
        return (7, 0)


class Forged:
    """A producer that sets the given fields. NumPy supplies the capsule and the deleter."""

    arrays = []  # Shapes and strides must outlive the exports.

    def __init__(self, memory, first, **fields):
        self.memory, self.first = memory, memory.ctypes.data + first
        self.fields = {"data": self.first - fields.get("byte_offset", 0), **fields}

    def __dlpack__(self, max_version=None, **keywords):
        if max_version and "version" in self.fields:
            capsule = self.memory.__dlpack__(max_version=(1, 0))
        elif self.fields.get("flags", 0) & 5 or self.fields.get("version", (1, 0))[0] != 1:
            raise BufferError("a legacy capsule cannot say this")
        else:
            capsule = self.memory.__dlpack__()
        managed = managed_in(capsule)
        for name, value in self.fields.items():
            if isinstance(value, list):
                self.arrays.append(value := (ctypes.c_int64 * len(value))(*value))
            setattr(managed if hasattr(managed, name) else managed.tensor, name, value)
        return capsule

    def __dlpack_device__(self):
        return self.fields.get("device", (1, 0))


def as_type(code, bits, lanes):
    def edit(capsule):
        tensor = managed_in(capsule).tensor
        tensor.code, tensor.bits, tensor.lanes = code, bits, lanes

    return edit


def byte_offset(capsule):
    """The same first element, as a 256-byte boundary and an offset."""
    tensor = managed_in(capsule).tensor
    tensor.byte_offset = (tensor.data - 1) % 256 + 1
    tensor.data -= tensor.byte_offset


def null_strides(capsule):
    managed = managed_in(capsule)
    managed.tensor.strides = None
    managed.version = (1, 0)  # Later versions forbid it.


def null_shape(capsule):
    tensor = managed_in(capsule).tensor
    tensor.shape = tensor.strides = None


def null_data(capsule):
    managed_in(capsule).tensor.data = 0


def null_deleter(capsule):
    managed_in(capsule).deleter = None


def null_context(capsule):
    managed_in(capsule).context = None


def newer_minor(capsule):
    managed_in(capsule).version = (1, 53)


def newer_major(capsule):
    managed_in(capsule).version = (2, 0)


def unknown_flags(capsule):
    managed_in(capsule).flags |= 1 << 40


def odd_unit_strides(capsule):
    tensor = managed_in(capsule).tensor
    for axis in range(tensor.ndim if tensor.strides else 0):
        if tensor.shape[axis] <= 1:
            tensor.strides[axis] = 1000


def foreign_name(capsule):
    rename(capsule, b"something_else")


def unknown_dtype(capsule):
    managed_in(capsule).tensor.code = 200


def bad_width(capsule):
    managed_in(capsule).tensor.code = 17  # FP4, with the bits of a wider type.


def vector_lanes(capsule):
    tensor = managed_in(capsule).tensor
    tensor.ndim, tensor.shape[0], tensor.lanes = 1, 1, 2


def operand(dtype, shape, strides, gap, guard):
    """Small whole numbers, with strides in elements. Whatever lies between them is NaN or -1."""
    size = np.dtype(dtype).itemsize
    reach = [(extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)]
    memory = guarded_bytes(0 if 0 in shape else sum(map(abs, reach)) + size, gap, guard)
    memory[: 1 << 27] = 0xFF
    first = 0 if 0 in shape else -sum(min(each, 0) for each in reach)
    result = np.ndarray(shape, dtype, memory, first, [stride * size for stride in strides])
    random = np.random.default_rng(result.size)
    result[...] = random.choice([-2, -1, 1, 2], shape)
    if result.dtype.kind == "c":
        result.imag[...] = random.choice([-2, -1, 1, 2], shape)
    return result


def as_bfloat16(numbers):
    """Turns an int16 operand into the bits of the same numbers."""
    numbers[...] = numbers.astype(np.float32).view(np.int32) >> 16
    return torch.from_numpy(numbers).view(torch.bfloat16)


def changed_between(elements):
    """How many bytes around an operand's elements are not as they were made."""
    elements[...] = np.frombuffer(b"\xff" * elements.itemsize, elements.dtype)[0]
    return int((elements.base[: 1 << 27] != 0xFF).sum())


class Failing:
    def __dlpack__(self, **keywords):
        raise ZeroDivisionError

    def __dlpack_device__(self):
        return (1, 0)


def raised_by(call):
    try:
        call()
    except Exception as error:
        return type(error).__name__


def drop_while_raising(box):
    """The unfinished tuple has the last reference, and dies with the KeyError in flight."""

    def items():
        yield box.pop()
        raise KeyError

    expect("the exception that arrives", raised_by(lambda: tuple(items())), "KeyError")


def leave_in_cycle(garbage):
    ring = [garbage]
    ring.append(ring)


def hidden_owner(kept):
    """The collector cannot look into a NumPy array, as it cannot into a C++ object."""
    owner = np.empty(1, object)
    owner[0] = kept
    return owner


class Resurrector:
    """Garbage, whose finalizer saves what it holds."""

    def __init__(self, kept, saved):
        self.kept, self.saved, self.ring = kept, saved, self

    def __del__(self):
        self.saved.append(self.kept)


def continue_in_child():
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            signal.raise_signal(-status)
        os._exit(status)


def starve(call):
    """Calls it again and again, with each of Python's next allocations failing in turn."""
    for nth in range(32):
        with contextlib.suppress(Exception):
            try:
                _testcapi.set_nomemory(nth, nth + 1)
                call()
            finally:
                _testcapi.remove_mem_hooks()


def heap_bytes():
    class MallocInfo(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_int * 10)]

    libc.mallinfo.restype = MallocInfo
    sys._clear_type_cache()
    gc.collect()
    return libc.mallinfo().fields[7]


def references(objects):
    gc.collect()
    return sum(map(sys.getrefcount, objects))


def drift(steps, measure, least=1):
    """How far each call of `steps` moves the measure, beyond what caches explain."""
    changes = []
    for _ in range(3):
        before = measure()
        for _ in range(100):
            steps()
        changes.append(measure() - before)
    change = int(min(changes, key=abs) / 100)
    return change if abs(change) >= least else 0


def race(*bodies):
    start = threading.Barrier(len(bodies))
    threads = [threading.Thread(target=lambda run=run: (start.wait(), run())) for run in bodies]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def first_three_calls(callback):
    calls = iter(range(3))
    return lambda *given: None if next(calls, None) is None else callback(*given)


spare_references = []


def watched(hook):
    spare_references.append([hook] * 8)  # So that losing one frees nothing yet.
    return hook


def hook_reference_changes():
    gc.collect()
    counts = [sys.getrefcount(spare[0]) for spare in (*spare_references, [lambda: None] * 8)]
    return [count - counts[-1] for count in counts if count != counts[-1]]


def calling(callback):
    """A pack or unpack hook."""
    return lambda tensor: (callback(tensor), tensor.detach())[1]


def first_saved(tensor):
    name = next(name for name in dir(tensor.grad_fn) if name.startswith("_raw_saved_"))
    saved = getattr(tensor.grad_fn, name)
    return saved[0] if isinstance(saved, tuple) else saved


def read_saved(tensor):
    """Reads every attribute of what the tensor's node saved."""
    for name in dir(tensor.grad_fn):
        with contextlib.suppress(RuntimeError, ArithmeticError):
            saved = getattr(tensor.grad_fn, name) if "_saved_" in name else ()
            for slot in saved if isinstance(saved, tuple) else [saved]:
                for field in dir(slot) if name.startswith("_raw") else []:
                    getattr(slot, field)


def leave_all_scopes():
    """Backward puts back a scope that was left during it."""
    with contextlib.suppress(RuntimeError):
        while True:
            torch._C._autograd._pop_saved_tensors_default_hooks()


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, callback, during):
        context.save_for_backward(tensor)
        context.callback = callback if during == "backward" else None
        if during == "forward":
            callback(tensor)
        return tensor * 2

    @staticmethod
    def backward(context, gradient):
        if context.callback:
            context.callback(context.saved_tensors[0])
        return gradient * 2, None, None


def on_device_thread(work):
    """Autograd has a thread for each device, even one that is only pretended."""
    with contextlib.suppress(RuntimeError):
        torch.utils.backend_registration._setup_privateuseone_for_python_backend("fake")

    class OnDevice(torch.autograd.Function):
        forward = staticmethod(lambda _, x: torch._C._acc.create_empty_tensor((1,), x.dtype))
        backward = staticmethod(lambda _, gradient: work())

    output = OnDevice.apply(torch.zeros(1, requires_grad=True))
    output.backward(torch._C._acc.create_empty_tensor((1,), torch.float32))


# What an adapter file imports from tensorsan.
STRUCT_CODES = {"float32": "f", "float64": "d", "float16": "e", "bool": "?"}
for bits, code in {8: "b", 16: "h", 32: "i", 64: "q"}.items():
    STRUCT_CODES |= {f"int{bits}": code, f"uint{bits}": code.upper()}

COMMON_DTYPES = tuple(STRUCT_CODES)

Adapter = object

Shape = tuple

Layout = tuple


def numbers_from(dtype, data):
    return [number for (number,) in struct.iter_unpack(STRUCT_CODES[dtype], data)]
