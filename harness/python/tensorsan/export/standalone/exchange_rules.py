"""The `probe` steps for the C exchange table of DLPack 1.3, named as in rules.py."""

import ctypes
import gc
from typing import Any

import numpy as np

from tensorsan.export.standalone.checks import bug, expect, expect_values, raised_by
from tensorsan.export.standalone.consumer import adopt, consume, memory_of, request_capsule
from tensorsan.export.standalone.dlpack import (
    DLManagedTensor,
    DLManagedTensorVersioned,
    DLTensor,
    layout,
    name_of,
    new_capsule,
    pointer_in,
    rename,
)
from tensorsan.export.standalone.memory import libc
from tensorsan.export.standalone.producer import Producer, undeleted_exports


class ExchangeTable(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("prev_api", ctypes.c_void_p),
        ("managed_tensor_allocator", ctypes.c_void_p),
        ("managed_tensor_from_py_object_no_sync", ctypes.c_void_p),
        ("managed_tensor_to_py_object_no_sync", ctypes.c_void_p),
        ("dltensor_from_py_object_no_sync", ctypes.c_void_p),
        ("current_work_stream", ctypes.c_void_p),
    ]


def table_of(array: Any) -> Any:
    return ExchangeTable.from_address(pointer_in(type(array).__dlpack_c_exchange_api__))


def call_entry(entry: int | None, *arguments: Any) -> None:
    """An entry that fails returns -1 and sets an exception, which ctypes raises here."""
    if not entry:
        raise TypeError("the entry is NULL")
    expect(
        "the status, with no exception set", ctypes.PYFUNCTYPE(ctypes.c_int)(entry)(*arguments), 0
    )


def export_by_table(array: Any) -> Any:
    made = ctypes.POINTER(DLManagedTensorVersioned)()
    entry = table_of(array).managed_tensor_from_py_object_no_sync
    call_entry(entry, ctypes.py_object(array), ctypes.byref(made))
    return adopt(made.contents)


def take_struct(producer: Any) -> Any:
    capsule = producer.__dlpack__(max_version=(1, 3))
    rename(capsule, b"used_dltensor_versioned")
    return pointer_in(capsule)


def import_by_table(array: Any, producer: Any) -> Any:
    """An array of the same library as `array`."""
    made = ctypes.py_object()
    entry = table_of(array).managed_tensor_to_py_object_no_sync
    call_entry(entry, ctypes.c_void_p(take_struct(producer)), ctypes.byref(made))
    imported = made.value
    ctypes.pythonapi.Py_DecRef(made)
    return imported


def elements_of(array: Any) -> Any:
    return consume(request_capsule(array))


def export_rule_12(array: Any) -> None:
    sent = elements_of(array).copy()
    earlier = undeleted_exports()
    exported = export_by_table(import_by_table(array, Producer(sent)))
    if exported.ctypes.data == sent.ctypes.data:
        expect("the export keeps its array's memory", undeleted_exports(), earlier + 1)
    expect_values(exported.tolist(), sent.tolist())


def export_rule_69(array: Any) -> None:
    table = type(array).__dlpack_c_exchange_api__
    expect("the type of the attribute", type(table).__name__, "PyCapsule")
    expect("the capsule's name", name_of(table), b"dlpack_exchange_api")


def export_rule_70(array: Any) -> None:
    table = table_of(array)
    gc.collect()
    expect("the table's major version, once its capsule is gone", table.version[0], 1)


def export_rule_73(array: Any) -> None:
    table = table_of(array)
    while table.prev_api:
        newer, table = table, ExchangeTable.from_address(table.prev_api)
        expect("prev_api is older", tuple(table.version) < tuple(newer.version), True)


def export_rule_74(array: Any) -> None:
    for entry, _ in ExchangeTable._fields_[2:]:  # type: ignore[misc]
        if entry != "dltensor_from_py_object_no_sync" and not getattr(table_of(array), entry):
            bug(f"the required entry {entry} is NULL")


def export_rule_75(array: Any) -> None:
    raised_by(lambda: import_by_table(array, Producer(elements_of(array), code=200)))


def allocate_by_table(array: Any, device: int, code: int) -> Any:
    """The fields that the allocator must not use point nowhere."""
    shape, nowhere = (ctypes.c_int64 * 2)(3, 5), ctypes.cast(64, ctypes.POINTER(ctypes.c_int64))
    prototype = DLTensor(64, (device, 0), 2, code, 32, 1, shape, nowhere, 1 << 30)
    made = ctypes.POINTER(DLManagedTensorVersioned)()
    errors: list[Any] = []
    set_error = ctypes.CFUNCTYPE(None, *[ctypes.c_char_p] * 3)(lambda *given: errors.append(given))
    allocator = ctypes.PYFUNCTYPE(ctypes.c_int)(table_of(array).managed_tensor_allocator)
    status = allocator(ctypes.byref(prototype), ctypes.byref(made), None, set_error)
    expect(f"it returned {status}, and SetError was called", bool(errors), status != 0)
    expect(f"it returned {status}, and a tensor", bool(made) or status != 0, True)
    shape[:] = [0, 0]
    return made.contents if status == 0 else None


def export_rule_76(array: Any) -> None:
    managed = allocate_by_table(array, device=1, code=2)
    if managed is not None:
        expect("the shape of the allocator's tensor", layout(managed)[1], [3, 5])
        np.asarray(memory_of(managed))[...] = 1
        adopt(managed)
    allocate_by_table(array, device=16, code=2)
    allocate_by_table(array, device=1, code=200)
    libc.malloc_trim(0)  # It walks the heap, and so meets what an overrun has damaged.


def export_rule_78(array: Any) -> None:
    exported, usual = export_by_table(array), elements_of(array)
    expect_values(exported.tolist(), usual.tolist())
    if exported.ctypes.data == usual.ctypes.data and not usual.flags.writeable:
        expect("read-only memory is exported as writable", exported.flags.writeable, False)


def export_rule_79(array: Any) -> None:
    lent = DLManagedTensor()
    entry = table_of(array).dltensor_from_py_object_no_sync
    call_entry(entry, ctypes.py_object(array), ctypes.byref(lent))
    expect_values(np.asarray(memory_of(lent)).tolist(), elements_of(array).tolist())


def export_rule_80(array: Any) -> None:
    sent = elements_of(array)
    expect_values(elements_of(import_by_table(array, Producer(sent))).tolist(), sent.tolist())


def export_rule_82(array: Any) -> None:
    call_entry(table_of(array).current_work_stream, 1, 0, ctypes.byref(ctypes.c_void_p()))


def with_exchange_table(source: Any, major: int) -> Any:
    """A producer whose type has a table of that major version. It lists who was exported by it."""

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))  # type: ignore[untyped-decorator]
    def export(asked: Any, out: Any) -> int:
        WithTable.exported.append(type(asked))
        out[0] = take_struct(source)
        return 0

    stream = ctypes.PYFUNCTYPE(ctypes.c_int)(lambda: 0)
    table = ExchangeTable((major, 3))
    table.managed_tensor_from_py_object_no_sync = ctypes.cast(export, ctypes.c_void_p)
    table.current_work_stream = ctypes.cast(stream, ctypes.c_void_p)

    class WithTable:
        kept = table, export, stream
        exported: list[type] = []
        __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), b"dlpack_exchange_api")
        __dlpack__ = staticmethod(source.__dlpack__)
        __dlpack_device__ = staticmethod(source.__dlpack_device__)

    return WithTable()


def import_rule_71(source: Any, library: Any) -> None:
    producer = with_exchange_table(source, major=1)
    library.from_dlpack(producer, None)
    expect("other types that were passed", set(producer.exported) - {type(producer)}, set())


def import_rule_72(source: Any, library: Any) -> None:
    producer = with_exchange_table(source, major=2)
    library.from_dlpack(producer, None)
    expect("calls into a table of another major version", len(producer.exported), 0)


import_rule_77 = import_rule_71
