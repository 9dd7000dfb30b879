"""A suite for `pytest --tensorsan`, with planted faults among ordinary results."""

import ctypes

import numpy as np
import pytest


def test_passes():
    assert np.from_dlpack(np.ones(3)).sum() == 3


def test_dangles():
    owner = np.ones(4)
    view = np.from_dlpack(owner)
    owner.resize(1000, refcheck=False)
    view.sum()


def test_fails():
    print("captured words")
    assert np.ones(3).sum() == 4


def test_crashes():
    ctypes.string_at(8)


@pytest.mark.skip(reason="not today")
def test_is_skipped():
    pass


def test_leaks():
    for _ in range(40):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(np.from_dlpack(np.ones(8192))))


def test_passes_after_them():
    assert np.from_dlpack(np.ones(5)).sum() == 5
