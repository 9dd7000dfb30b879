"""The parts of the worker that have to be Python: objects that libraries and the collector see."""

import functools
import gc
import os
import sys
import threading
import time
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tensorsan._protocols import (  # noqa: F401  The worker looks them up here.
    ArrayMethodExporter,
    ArrowArrayExporter,
    ArrowStreamExporter,
    InterfaceExporter,
    StructExporter,
    buffer_exporter_type,
    call_array_method,
    export_as_requested,
    interface_of,
    only,
)

_Handed = TypeVar("_Handed")
_MAX_VERSIONS = {"current": (1, 3), "1.0": (1, 0), "future": (2, 0)}
_CPU = 1
_CPU_DEVICE = (_CPU, 0)
_SPARE_REFERENCES = 64
_TAG = "test_label"

device_thread: Callable[[Callable[[], None]], None] | None = None
_weak_references: list[weakref.ref[Any]] = []
_handed_over: list[list[Any]] = []
_spare_references: list[Any] = []
_globals: list[Any] = []
_types_with_tables: dict[int, type["Exporter"]] = {}


class Exporter:
    """A DLPack producer over `make(versioned, copy)`."""

    def __init__(
        self, make: Callable[[bool, bool | None], Any], device: int = _CPU, device_id: int = 0
    ) -> None:
        self._make = make
        self._device = (device, device_id)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self._device:
            raise BufferError("it cannot move to another device")
        return self._make(max_version is not None and max_version[0] >= 1, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


class CpuExporter(Exporter):
    """For a runtime that is itself under test, and so must keep the rule on streams."""

    def __dlpack__(self, *, stream: Any = None, **keywords: Any) -> Any:
        if stream is not None:
            raise BufferError("the CPU has no streams")
        return super().__dlpack__(**keywords)


class OldExporter(Exporter):
    def __dlpack__(self, stream: Any = None) -> Any:  # type: ignore[override]
        return self._make(False, None)


class CapsuleExporter(Exporter):
    """Offers one capsule, in whatever state it is."""

    def __init__(self, capsule: Any) -> None:
        super().__init__(lambda versioned, copy: capsule)


class VersionedExporter(Exporter):
    """Offers one versioned capsule to those who can take it as it is."""

    def __init__(self, capsule: Any) -> None:
        def make(versioned: bool, copy: bool | None) -> Any:
            if copy or not versioned:
                raise BufferError("it has neither copies nor legacy capsules")
            return capsule

        super().__init__(make)


class RemoteExporter(Exporter):
    """Claims another device, and gives only the copy on the CPU that a consumer may ask for."""

    def __init__(self, inner: Exporter, device: int) -> None:
        super().__init__(inner._make, device)

    def __dlpack__(self, *, dl_device: tuple[int, int] | None = None, **keywords: Any) -> Any:
        if dl_device is None or tuple(dl_device) != (_CPU, 0) or keywords.get("copy") is False:
            raise BufferError("it gives only copies on the CPU")
        return Exporter(self._make).__dlpack__(**{**keywords, "copy": True})


class Spy(Exporter):
    """Passes a request on and remembers its keywords, or raises `error`."""

    def __init__(self, inner: Exporter, error: type[Exception] | None) -> None:
        super().__init__(inner._make)
        self._error = error
        self.keywords: dict[str, Any] = {}

    def __dlpack__(self, **keywords: Any) -> Any:
        self.keywords = keywords
        if self._error is not None:
            raise self._error
        return super().__dlpack__(**keywords)


def with_table(inner: Exporter, table: Any, major: int) -> Exporter:
    """The same producer, of a type that offers a C exchange table."""
    if major not in _types_with_tables:
        members = {"__dlpack_c_exchange_api__": table}
        _types_with_tables[major] = type("ExporterWithTable", (Exporter,), members)
    return _types_with_tables[major](inner._make)


def export_with(producer: Any, keyword: str, value: Any) -> Any:
    keywords = {keyword: value}
    try:
        return producer.__dlpack__(**{"max_version": _MAX_VERSIONS["current"], **keywords})
    except TypeError:
        return producer.__dlpack__(**keywords)


def export(producer: Any, version: str, copy: bool | None, names_device: int = 0) -> Any:
    keywords: dict[str, Any] = {} if copy is None else {"copy": copy}
    if names_device:
        keywords["dl_device"] = _CPU_DEVICE
    if version == "legacy":
        return producer.__dlpack__(**keywords)
    try:
        return producer.__dlpack__(max_version=_MAX_VERSIONS[version], **keywords)
    except TypeError:
        return producer.__dlpack__(**keywords)


def watched_arguments() -> list[Any]:
    """Tuples that `export` passes, with spare references for a library that drops one too many."""
    arguments = [_MAX_VERSIONS["current"], _CPU_DEVICE]
    _spare_references.extend(arguments * _SPARE_REFERENCES**2)
    return arguments


def prepare() -> None:
    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda _: None
    # Only programs decide when to collect, and what was imported is not searched again.
    gc.disable()
    gc.collect()
    gc.freeze()


def collect(generation: int, churn: int, walk: int) -> None:
    if churn:
        # Freed memory changes only when it is used again.
        for size in range(16, 1024, 16):
            bytearray(b"\xa5" * size)
    gc.collect(generation)
    if walk:
        for referent in gc.get_referents(*gc.get_objects()):
            type(referent)


def sweep() -> None:
    """Collects until nothing more dies: a C++ owner hides what it holds from one pass."""
    _weak_references.clear()
    while gc.collect():
        pass
    if gc.get_count()[0] == 0:
        freeze_survivors(500)


def freeze_survivors(allowed: int = 20) -> None:
    """Whatever a library has imported or cached would slow every later collection."""
    if len(gc.get_objects()) > allowed:
        gc.collect()
        gc.freeze()


def leave_in_cycle(held: Any) -> None:
    ring = [held]
    ring.append(ring)


def tag(held: Any) -> None:
    setattr(held, _TAG, _TAG)
    _weak_references.append(weakref.ref(held))


def lost_tag(held: Any, with_weak_reference: int) -> str:
    if getattr(held, _TAG, None) != _TAG:
        return "attributes"
    if with_weak_reference and not any(reference() is held for reference in _weak_references):
        return "weak references"
    return ""


def on_death(held: Any, callback: Callable[[], None]) -> None:
    _weak_references.append(weakref.ref(held, lambda _: callback()))


class _Resurrector:
    def __init__(self, held: Any, revived: list[Any]) -> None:
        self.held, self.revived, self.ring = held, revived, self

    def __del__(self) -> None:
        self.revived.append(self.held)


def resurrect_later(held: Any) -> Callable[[], Any]:
    revived: list[Any] = []
    _Resurrector(held, revived)
    return lambda: revived[0]


def hand_over(callback: _Handed) -> _Handed:
    """Keeps spare references, so that a library which drops one too many is caught, not fatal."""
    _handed_over.append([callback] * _SPARE_REFERENCES)
    return callback


def take_imbalance() -> int:
    """How far the first unbalanced callback's count is from that of one never handed over."""
    everything = [*_handed_over, [lambda: None] * _SPARE_REFERENCES]
    counts = [sys.getrefcount(references[0]) for references in everything]
    drift = next((count - counts[-1] for count in counts if count != counts[-1]), 0)
    if drift == 0:
        _handed_over.clear()
    return drift


def has_lasting_threads() -> bool:
    """Not counting those that a library stops for a fork and starts again, as OpenBLAS does."""
    if len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) > 1


def start_thread(body: Callable[[], None], name: str) -> threading.Thread:
    on_device = device_thread if name == "autograd" else None
    thread = threading.Thread(target=body if on_device is None else lambda: on_device(body))
    thread.start()
    return thread


def keep_global(held: Any) -> None:
    _globals.append(held)


def start_daemon() -> None:
    """Leaves a thread running that holds the globals while the interpreter ends."""

    def idle(held: list[Any]) -> None:
        while True:
            time.sleep(0.001)

    threading.Thread(target=idle, args=(_globals[::2],), daemon=True).start()


def fork() -> int:
    return os.fork()


def recorded_callables(adapters: list[Any]) -> dict[Any, tuple[str, str]]:
    """What a transcript records the calls of, with the names that it gives each."""
    steps = (export, CapsuleExporter, only, collect, leave_in_cycle, tag, lost_tag, on_death)
    endings = (resurrect_later, start_daemon, fork)
    names: dict[Any, tuple[str, str]] = {f: ("support", f.__name__) for f in (*steps, *endings)}
    for adapter in adapters:
        for name in adapter.abilities():
            if callable(method := getattr(adapter, name, None)):
                # A function may serve two adapters, and a method of a C++ class is unhashable.
                if not isinstance(method, types.MethodType):
                    setattr(adapter, name, method := functools.partial(method))
                names[method] = (adapter.name, name)
    return names


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def numpy_api() -> Any:
    """NumPy's C API table, if it is loaded and has data allocators."""
    for name in ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath"):
        if hasattr(sys.modules.get(name), "get_handler_name"):
            return sys.modules[name]._ARRAY_API
    return None
