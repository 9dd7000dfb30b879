"""The tests that the extension's author would write anyway. They all pass."""

import numpy as np
import pytest
import smoothing


@pytest.mark.parametrize("function", [smoothing.differences, smoothing.planted_differences])
def test_differences(function):
    assert function(np.array([1.0, 4.0, 9.0, 16.0, 25.0])).tolist() == [3, 5, 7, 9]


def test_a_filter_averages():
    average = smoothing.Filter(np.array([0.5, 0.5]))
    assert average.apply(np.array([2.0, 4.0, 8.0, 6.0])).tolist() == [1, 3, 6, 7]
    assert average.taps.sum() == 1
