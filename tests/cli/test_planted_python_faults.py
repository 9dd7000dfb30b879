"""The oracles that need a library with more than DLPack, on faults planted in an adapter."""

import pytest

from driver import tensorsan, write_program

ADAPTER = """
import ctypes, gc, os
from tensorsan import Adapter
import numpy

FAULT = os.environ["PLANTED_FAULT"]

class Array(numpy.ndarray):
    pass

class Planted(Adapter):
    name = "planted_python"
    dtypes = ("float32",)

    def create(self, dtype, shape, data):
        return numpy.frombuffer(data, dtype).reshape(shape).copy().view(Array)

    def read(self, array):
        values = array.tolist()
        if FAULT == "read_writes":
            array[0] = 99
        if FAULT == "over_release":
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(array))
        return values

    def keep(self, array, by):
        if FAULT == "keeper_clears_attributes":
            array.__dict__.clear()
        return lambda: array

    def backward(self):
        pass

    def scope(self, callback, kind):
        from tensorsan._support import hand_over
        hook = hand_over(lambda: callback())
        if FAULT == "hook_loses_reference":
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(hook))
        return hook
"""
CREATE = "t0 = create planted_python shape=4"


@pytest.mark.parametrize(
    ("fault", "check", "steps"),
    [
        ("read_writes", "stray-write", [CREATE, "read t0"]),
        ("over_release", "object-freed", [CREATE, "read t0"]),
        ("keeper_clears_attributes", "state-lost", [CREATE, "tag t0", "t1 = keep t0", "collect"]),
        ("hook_loses_reference", "hook-refcount", [CREATE, "t1 = callback", "t2 = scope t1"]),
    ],
)
def test_planted_fault_is_caught_and_its_twin_is_clean(tmp_path, fault, check, steps):
    (tmp_path / "adapter.py").write_text(ADAPTER)
    program = write_program(tmp_path, "with adapter.py", *steps)
    replay = ("replay", program, "--attempts", 2, "--out", "tensorsan-out")
    done = tensorsan(tmp_path, *replay, fault=fault)
    assert done.status == 1, done.stdout + done.stderr
    assert done.findings[0]["signature"].startswith(check)
    tensorsan(tmp_path, *replay).assert_clean()
    # The fault is in the adapter, whose code the script contains, so the script has no twin.
    exported = tensorsan(tmp_path, "export", program, "--attempts", 1, fault=fault)
    assert "\nConfirmed: " in exported.stdout, exported.stdout + exported.stderr
