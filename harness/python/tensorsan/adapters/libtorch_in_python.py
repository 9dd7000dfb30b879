"""What reports and scripts show in place of the libtorch runtime."""

from collections.abc import Callable
from typing import Any

import torch

from tensorsan.adapters.torch_adapter import TorchAdapter


class LibtorchInPython(TorchAdapter):
    remark = "tensorsan called libtorch from C++; the script calls it through `torch`."

    def from_blob(self, source: Any) -> Any:
        return torch.from_dlpack(source)

    def keep(self, array: Any, by: str) -> Callable[[], Any]:
        # A gradient is held by C++ too.
        return super().keep(array, "grad")
