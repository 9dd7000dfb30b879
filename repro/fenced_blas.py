"""What the BLAS confirmation scripts share. They take the library's path as their argument."""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Callable
from typing import NoReturn

_FORMATS = {"s": "f", "d": "d", "c": "ff", "z": "dd"}
_LIBC = ctypes.CDLL(None)
_LIBC.mmap.restype = ctypes.c_void_p
_NO_RESERVE = 0x4000


def load(family: str = "") -> ctypes.CDLL:
    if family:
        os.environ["OPENBLAS_CORETYPE"] = family
    return ctypes.CDLL(sys.argv[1])


def number(letter: str, value: float) -> bytes:
    return struct.pack(_FORMATS[letter], *[value, 0][: len(_FORMATS[letter])])


def integer(value: int) -> bytes:
    return struct.pack("i", value)


def fenced(letter: str, count: int, value: float = 1, step: int = 1) -> ctypes.c_void_p:
    """`count` numbers, `step` apart, with an inaccessible page right after the last."""
    element = number(letter, value)
    size = ((count - 1) * step + 1) * len(element)
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    start = _LIBC.mmap(None, ctypes.c_size_t(pages + mmap.PAGESIZE), 0, flags, -1, 0)
    _LIBC.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(pages), mmap.PROT_READ | mmap.PROT_WRITE)
    for i in range(count):
        ctypes.memmove(start + pages - size + i * step * len(element), element, len(element))
    return ctypes.c_void_p(start + pages - size)


def first_of(letter: str, address: ctypes.c_void_p) -> float:
    """The real part of the number there."""
    return float(
        struct.unpack_from(_FORMATS[letter][0], ctypes.string_at(address, len(number(letter, 0))))[
            0
        ]
    )


def judge(cases: dict[str, Callable[[], bool]]) -> NoReturn:
    """Runs each in a process of its own. A case returns whether its result was right."""
    failed = False
    for name, case in cases.items():
        if (child := os.fork()) == 0:
            os._exit(0 if case() else 10)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status > 0 and status != 10:
            sys.exit(1)
        print(
            f"{name}: {'right' if status == 0 else 'killed' if status < 0 else 'wrong result'}",
            flush=True,
        )
        failed = failed or status != 0
    sys.exit(10 if failed else 0)
