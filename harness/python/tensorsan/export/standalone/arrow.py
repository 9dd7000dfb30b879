"""A consumer and a producer of the Arrow PyCapsule interface, with no Arrow library."""

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorsan.export.standalone.buffers import watch_export
from tensorsan.export.standalone.checks import bug, expect
from tensorsan.export.standalone.consumer import deleter_callers
from tensorsan.export.standalone.dlpack import name_of, pointer_in
from tensorsan.export.standalone.memory import Memory, guarded, make_unreadable
from tensorsan.export.standalone.producer import Export

Addresses = ctypes.POINTER(ctypes.c_size_t)


class ArrowStruct(ctypes.Structure):
    @property
    def deleter(self) -> Any:
        return self.release

    def parts(self) -> list[Any]:
        """Its children, and then its dictionary."""
        addresses = [*self.children[: self.n_children], *[self.dictionary] * bool(self.dictionary)]
        return [type(self).from_address(address) for address in addresses]


class ArrowSchema(ArrowStruct):
    _fields_ = [
        *((name, ctypes.c_char_p) for name in ("format", "name", "metadata")),
        *((name, ctypes.c_int64) for name in ("flags", "n_children")),
        ("children", Addresses),
        *((name, ctypes.c_size_t) for name in ("dictionary", "release", "private_data")),
    ]


class ArrowArray(ArrowStruct):
    _fields_ = [
        *((name, ctypes.c_int64) for name in ("length", "null_count", "offset")),
        *((name, ctypes.c_int64) for name in ("n_buffers", "n_children")),
        *((name, Addresses) for name in ("buffers", "children")),
        *((name, ctypes.c_size_t) for name in ("dictionary", "release", "private_data")),
    ]


class ArrowArrayStream(ArrowStruct):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("get_schema", "get_next", "get_last_error", "release", "private_data")
    ]


def moved(source: Any) -> Any:
    """Nothing of the source is left."""
    expect("a new struct has a release callback", bool(source.release), True)
    struct = type(source).from_buffer_copy(source)
    ctypes.memset(ctypes.addressof(source), 0, ctypes.sizeof(source))
    return struct


def release_struct(struct: Any) -> None:
    deleter_callers[-1](struct)
    expect("`release` after the release callback ran", struct.release, 0)


class Taken:
    """A struct that is released when this dies. With a capsule, that is left to the capsule."""

    def __init__(self, struct: Any, capsule: Any = None) -> None:
        self.struct, self.capsule = struct if capsule else moved(struct), capsule
        if not capsule:
            weakref.finalize(self, release_struct, self.struct).atexit = False  # type: ignore[misc]


def taken_from(capsule: Any, name: bytes, kind: Any, how: str) -> Taken:
    expect("the capsule's name", name_of(capsule), name)
    return Taken(kind.from_address(pointer_in(capsule)), capsule if how == "in_place" else None)


def arrow_values(schema: Any, array: Any, owner: Any) -> Any:
    """Checks an export, and gives its values. A null is 0."""
    start, end, code = array.offset, array.offset + array.length, schema.format.decode()

    def buffer(which: int, dtype: str, count: int) -> Any:
        expect("a buffer with elements is there", bool(array.buffers[which] or not count), True)
        memory = Memory(array.buffers[which], dtype, [count], None, True)
        memory.owner = owner
        return np.asarray(memory)

    def bits(which: int) -> Any:
        return np.unpackbits(buffer(which, "u1", (end + 7) // 8), bitorder="little")[start:end] > 0

    expect("the length and offset are not negative", min(start, array.length) >= 0, True)
    expect("n_buffers", array.n_buffers, 1 if code[0] == "+" else 2)
    expect("n_children", array.n_children, schema.n_children)
    watch_export(owner, lambda: array.buffers[: array.n_buffers])
    parts = [arrow_values(*each, owner) for each in zip(schema.parts(), array.parts(), strict=True)]
    if code[0] == "+":
        size = int(code[3:] or 1)
        expect("the child is long enough", len(parts[0]) >= end * size or start == end, True)
        values = parts[0][start * size : end * size]
        values = values.reshape(array.length, size, *values.shape[1:]) if code[3:] else values
    elif code == "b":
        values = bits(1)
    else:
        dtype = dict(zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True))[code]
        values = buffer(1, dtype, end if array.length else 0)[start:]
    is_null = ~bits(0) if array.buffers[0] else np.zeros(array.length, bool)
    if array.null_count != -1:
        expect("null_count", array.null_count, is_null.sum())
    if array.dictionary:
        values = parts[-1][np.where(is_null, 0, values)]
    if is_null.any():
        values = values.copy()
        values[is_null] = 0
    return values


def from_arrow(producer: Any, how: str = "moved") -> Any:
    requested = producer.__arrow_c_array__()[:1] if how == "requested" else ()
    capsules = producer.__arrow_c_array__(*requested)
    schema = taken_from(capsules[0], b"arrow_schema", ArrowSchema, how)
    array = taken_from(capsules[1], b"arrow_array", ArrowArray, how)
    del capsules
    if how == "child" and array.struct.n_children == 1 and not array.struct.offset:
        array = Taken(array.struct.parts()[0])
        return arrow_values(schema.struct.parts()[0], array.struct, array)
    return arrow_values(schema.struct, array.struct, array)


def from_arrow_stream(producer: Any, how: str = "moved") -> Any:
    stream = taken_from(producer.__arrow_c_stream__(), b"arrow_array_stream", ArrowArrayStream, how)
    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)

    def fetch(function: int, struct: Any) -> Any:
        if callback(function)(ctypes.byref(stream.struct), ctypes.byref(struct)):
            raise ValueError("the stream failed")
        return struct

    schema, chunks = Taken(fetch(stream.struct.get_schema, ArrowSchema())), []
    while (chunk := fetch(stream.struct.get_next, ArrowArray(release=1))).release:
        expect("the end of the stream is marked", chunk.release != 1, True)
        chunks.append(Taken(chunk))
    stream = None  # type: ignore[assignment]
    values = [arrow_values(schema.struct, chunk.struct, chunk) for chunk in chunks]
    return values[0] if len(values) == 1 else np.concatenate(values)


arrow_exports: dict[int, list[Any]] = {}
arrow_capsules: dict[int, Any] = {}


def lend(struct: Any, release: Any, owned: list[Any]) -> Any:
    """`owned` is guarded memory, which becomes unreadable when the struct is released."""
    token = np.zeros(0).view(Export)
    Export.alive[id(token)] = token
    arrow_exports[id(token)] = [token, *owned]
    struct.release, struct.private_data = ctypes.cast(release, ctypes.c_void_p).value, id(token)
    return struct


def take_back(struct: Any) -> None:
    if struct.private_data not in arrow_exports:
        bug(f"an {type(struct).__name__} was released twice")
    for part in struct.parts() if hasattr(struct, "children") else ():
        if part.release:
            take_back(part)
    for memory in arrow_exports.pop(struct.private_data)[1:]:
        make_unreadable(memory)
    struct.release = 0


def lasting_callback(function: Callable[[int], None]) -> Any:
    """It may be called while the interpreter ends, when this script's variables are gone."""
    is_finalizing = sys.is_finalizing
    callback = ctypes.CFUNCTYPE(None, ctypes.c_size_t)(
        lambda address: None if is_finalizing() else function(address)
    )
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))
    return callback


def release_callback(kind: Any) -> Any:
    def release(address: int) -> None:
        if any(part.ctypes.data == address for parts in arrow_exports.values() for part in parts):
            bug("a consumer released a child, which only its parent may")
        take_back(kind.from_address(address))

    return lasting_callback(release)


releases = {kind: release_callback(kind) for kind in (ArrowSchema, ArrowArray, ArrowArrayStream)}


class ArrowColumn:
    """The fields of a schema and its array. A buffer is None, an address, bytes or an array."""

    def __init__(self, format: str, length: int, buffers: Sequence[Any], **fields: Any) -> None:
        self.format, self.length, self.buffers, self.fields = format, length, buffers, fields

    def export(self, kind: Any) -> Any:
        struct, owned, field = kind(), [], self.fields.get

        def place(content: Any) -> Any:
            if content is None or isinstance(content, int):
                return content or 0
            owned.append(guarded(np.frombuffer(bytes(content), np.uint8)))
            return owned[-1].ctypes.data

        def addresses(numbers: list[int]) -> Any:
            return ctypes.cast(place(np.array(numbers, np.uint64)), Addresses)

        if kind is ArrowSchema:
            name = field("name", b"")
            struct.format, struct.flags = place(self.format.encode() + b"\0"), 2
            struct.name, struct.metadata = (
                name is not None and place(name + b"\0"),
                place(field("metadata")),
            )
        else:
            struct.length, struct.n_buffers = self.length, len(self.buffers)
            struct.offset, struct.null_count = field("offset", 0), field("null_count", 0)
            struct.buffers = addresses(list(map(place, self.buffers)))
        children = [place(child.export(kind)) for child in field("children", [])]
        struct.n_children, struct.children = len(children), addresses(children)
        struct.dictionary = sum(place(each.export(kind)) for each in field("dictionary", []))
        return lend(struct, releases[kind], owned)


def destroy_arrow_capsule(capsule: int) -> None:
    struct, memory, _ = arrow_capsules.pop(capsule)
    if struct.release:
        take_back(struct)
    make_unreadable(memory)


capsule_destructor = lasting_callback(destroy_arrow_capsule)


def arrow_capsule(struct: Any, name: bytes, quirks: Sequence[str]) -> Any:
    """`name` must be a constant."""
    memory = guarded(np.frombuffer(bytes(struct), np.uint8))
    struct = type(struct).from_address(memory.ctypes.data)
    stays_mapped = []  # Or the next guarded array would get its addresses.
    if "released" in quirks and name != b"arrow_schema":
        stays_mapped = arrow_exports[struct.private_data][1:]
        take_back(struct)
    name = b"something_else" if "wrong-capsule" in quirks else name
    ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
    capsule = ctypes.pythonapi.PyCapsule_New(ctypes.byref(struct), name, capsule_destructor)
    arrow_capsules[id(capsule)] = struct, memory, stays_mapped
    return capsule


class ArrowProducer:
    def __init__(self, column: ArrowColumn, *quirks: str) -> None:
        self.column, self.quirks = column, quirks

    def __arrow_c_schema__(self) -> Any:
        return arrow_capsule(self.column.export(ArrowSchema), b"arrow_schema", self.quirks)

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        array = arrow_capsule(self.column.export(ArrowArray), b"arrow_array", self.quirks)
        return self.__arrow_c_schema__(), array


class ArrowStreamProducer:
    """With "stream-error", get_next fails after the first chunk."""

    callbacks: list[Any] = []

    def __init__(self, chunks: list[ArrowColumn], *quirks: str) -> None:
        self.chunks, self.quirks = chunks, quirks

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        left = list(self.chunks)

        def give(struct: Any, out: int) -> int:
            ctypes.memmove(out, bytes(struct), ctypes.sizeof(struct))
            return 0

        def get_next(stream: int, out: int) -> int:
            if "stream-error" in self.quirks and len(left) < len(self.chunks):
                return 5  # EIO
            return give(left.pop(0).export(ArrowArray) if left else ArrowArray(), out)

        def in_c(function: Callable[..., int], *types: Any) -> Any:
            self.callbacks.append(ctypes.CFUNCTYPE(*types)(function))
            return ctypes.cast(self.callbacks[-1], ctypes.c_void_p).value

        types = ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t
        stream = ArrowArrayStream(
            in_c(lambda _, out: give(self.chunks[0].export(ArrowSchema), out), *types),
            in_c(get_next, *types),
            in_c(lambda _: 0, ctypes.c_size_t, ctypes.c_size_t),
        )
        lend(stream, releases[ArrowArrayStream], [])
        return arrow_capsule(stream, b"arrow_array_stream", self.quirks)
