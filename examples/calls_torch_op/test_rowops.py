"""The tests that the operator's author would write anyway. They all pass."""

import pytest
import rowops  # noqa: F401 (it registers the operators)
import torch


@pytest.mark.parametrize("name", ["scale_rows", "planted_scale_rows"])
def test_each_row_is_scaled(name):
    matrix, factors = torch.rand(4, 3), torch.tensor([1.0, 2.0, 3.0, 4.0])
    operator = getattr(torch.ops.rowops, name)
    assert torch.equal(operator(matrix, factors), matrix * factors[:, None])
