import contextlib
import ctypes
import gc
import sys


def memory_in_use():
    """Bytes from malloc, Python's small objects, and mappings, such as those of our arrays."""

    class Statistics(ctypes.Structure):
        _fields_ = [("fields", ctypes.c_size_t * 10)]

    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Statistics
    with open("/proc/self/maps") as mappings:
        return mallinfo().fields[7], sys.getallocatedblocks(), len(mappings.readlines())


def expect_no_leak(calls, times=1200):
    """The first round fills every cache. What still grows with each call after that is a leak."""
    readings = []
    for _ in range(3):
        for _ in range(times):
            with contextlib.suppress(Exception):
                calls()
        readings.append(memory_in_use())
    for name, least, *amounts in zip(
        ("bytes", "objects", "mappings"), (16, 1, 1), *readings, strict=True
    ):
        growth = min(amounts[1] - amounts[0], amounts[2] - amounts[1]) / times
        if growth > 0.9 * least:
            print(f"Each call leaks {growth:.0f} {name}.")
            sys.exit(10)
