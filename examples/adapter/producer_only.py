"""An adapter for a library whose API tensorsan cannot guess.

Try it with `tensorsan check examples/adapter/producer_only.py`. NumPy stands in for the library,
used as a producer only.
"""

from typing import Any

import numpy

from tensorsan import Adapter, Shape, numbers_from


class ProducerOnly(Adapter):
    name = "producer_only"
    dtypes = ("float32", "float64", "int32")

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return numpy.array(numbers_from(dtype, data), dtype).reshape(shape)

    def read(self, array: Any) -> Any:
        return array.tolist()
