"""Planted faults for `hunt`, each with a clean twin: `planted.py NAME [fixed]`.

A comment `# NAME: what` marks the line that the report must give for that place.
"""

import ctypes
import gc
import mmap
import multiprocessing
import sys
import threading

import numpy as np

FIXED = sys.argv[2:] == ["fixed"]
python, libc = ctypes.pythonapi, ctypes.CDLL(None)
libc.malloc.restype = python.PyCapsule_GetPointer.restype = ctypes.c_void_p
DELETER_OFFSET = 56
USED = b"used_dltensor"


def consume(array):
    """Takes an export as a C consumer would, and gives the call that releases it."""
    capsule = ctypes.py_object(array.__dlpack__())
    managed = ctypes.c_void_p(python.PyCapsule_GetPointer(capsule, b"dltensor"))
    python.PyCapsule_SetName(capsule, USED)
    deleter = ctypes.c_void_p.from_address(managed.value + DELETER_OFFSET)
    return lambda: ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(deleter.value)(managed)


def slice_used():
    owner = np.ones(4)
    view = np.from_dlpack(owner)[1:]  # slice_used: shared
    owner.resize(1000, refcheck=False)  # slice_used: freed
    if FIXED:
        view = np.from_dlpack(owner)[1:]
    print(view[0])  # slice_used: used


def never_used():
    global kept
    owner = np.ones(4)
    kept = np.from_dlpack(owner)  # never_used: shared
    owner.resize(1000, refcheck=False)  # never_used: freed
    if FIXED:
        kept = None


def raw_pointer():
    global kept
    address = ctypes.c_void_p(libc.malloc(64))
    kept = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_int)), [16])
    libc.free(address)  # raw_pointer: freed
    if not FIXED:
        kept[3] = 1  # raw_pointer: used


def born_dangling():
    owner = np.ones(4)
    address = owner.ctypes.data
    if not FIXED:
        del owner  # born_dangling: freed
    view = np.frombuffer((ctypes.c_double * 4).from_address(address))  # born_dangling: shared
    print(view.sum())  # born_dangling: used


def unmapped():
    global kept
    pages = mmap.mmap(-1, 4096)
    kept = np.ndarray(8, buffer=pages)  # unmapped: shared
    pages.close()  # unmapped: freed
    if not FIXED:
        print(kept[0])  # unmapped: used


def buffer_moved():
    owner = np.ones(4)
    view = memoryview(owner)  # buffer_moved: shared
    if FIXED:
        view.release()
    owner.resize(1000, refcheck=False)  # buffer_moved: freed
    print(FIXED or view[0])  # buffer_moved: used


def released_twice():
    release = consume(np.ones(4))
    release()
    if not FIXED:
        release()


def allocator_without_gil():
    (python if FIXED else libc).PyMem_Malloc(8)  # allocator_without_gil: called


def never_released():
    for _ in range(40):
        view = np.from_dlpack(np.ones(8192))  # never_released: shared
        if not FIXED:
            python.Py_IncRef(ctypes.py_object(view))


def lost_reference():
    holder = [set()]
    if not FIXED:
        python.Py_DecRef(ctypes.c_void_p(id(holder[0])))  # lost_reference: freed
    gc.collect()  # lost_reference: used


def in_thread():
    thread = threading.Thread(target=slice_used)
    thread.start()
    thread.join()


def in_child():
    child = multiprocessing.get_context("fork").Process(target=slice_used)
    child.start()
    child.join()


if __name__ == "__main__":
    for name in sys.argv[1].split(","):
        globals()[name]()
