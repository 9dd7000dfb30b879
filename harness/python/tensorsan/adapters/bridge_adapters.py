"""Adapters for the two C++ runtimes of worker/runtimes/bridges, compiled for each environment."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from tensorsan import Adapter, Layout, Shape
from tensorsan._support import export
from tensorsan.adapter import STRUCT_CODES

# Methods of the C++ classes that take the same arguments as the operations do.
_LIBTORCH_METHODS = (
    "slice index flip transpose broadcast reshape conjugate negate imag copy compute write "
    "replace relayout release diagonal"
)


class LibtorchAdapter(Adapter):
    name = "libtorch"
    library = "torch"
    offers = ("dlpack", "tensor")
    dependable = True
    fork_safe = True
    is_bridge = True
    has_read_only = False

    def __init__(self, bridge: ModuleType) -> None:
        from tensorsan.adapters import torch_adapter

        self._tensor = bridge.Tensor
        self._torch = torch_adapter
        self.version = str(import_module("torch").__version__)
        self.dtypes = [name for name in torch_adapter.DTYPES if not name.startswith("q")]
        for method in _LIBTORCH_METHODS.split():
            setattr(self, method, getattr(bridge.Tensor, method))

    def for_scripts(self) -> Adapter:
        from tensorsan.adapters.libtorch_in_python import LibtorchInPython

        return LibtorchInPython()

    def _type_of(self, dtype: str) -> Any:
        return self._torch.DTYPES[dtype]

    def describe(self, tensor: Any) -> Layout:
        address, dtype, *rest = tensor.describe()
        layout: Layout = (address, self._torch.NAMES.get(dtype, ""), *rest)
        return layout

    def expose(self, tensor: Any, offer: str) -> Any:
        return tensor.to_python() if offer == "tensor" else tensor

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return self._tensor.create(self._type_of(dtype), shape, data)

    def from_dlpack(self, source: Any, copy: bool | None) -> Any:
        version = "current" if self._tensor.has_versioned else "legacy"
        return self._tensor.from_dlpack(export(source, version, copy))

    def from_blob(self, source: Any) -> Any:
        return self._tensor.from_blob(export(source, "legacy", None))

    def from_tensor(self, source: Any) -> Any:
        return self._tensor.from_python(source)

    def convert(self, tensor: Any, dtype: str) -> Any:
        return tensor.convert(self._type_of(dtype))

    def read(self, tensor: Any) -> Any:
        return tensor.values()

    def resize(self, tensor: Any, count: int, other_references: int) -> None:
        tensor.resize(count)

    def keep(self, tensor: Any, by: str) -> Callable[[], Any]:
        keeper: Callable[[], Any] = self._tensor.from_python(tensor).to_python
        return keeper


class Pybind11Adapter(Adapter):
    name = "pybind11"
    fork_safe = True
    is_bridge = True

    def __init__(self, bridge: ModuleType, has_numpy: bool) -> None:
        self._bridge = bridge
        self.version = bridge.pybind11_version
        self.offers = ("buffer", "ndarray") if has_numpy else ("buffer",)

    def for_scripts(self) -> Adapter:
        from tensorsan.adapters.pybind11_in_python import Pybind11InPython

        return Pybind11InPython()

    def expose(self, holder: Any, offer: str) -> Any:
        return holder.to_array() if offer == "ndarray" else holder

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        return self._bridge.Holder.create(STRUCT_CODES[dtype], shape, data)

    def from_buffer(self, source: Any) -> Any:
        return self._bridge.Holder.from_buffer(source)

    def from_ndarray(self, source: Any) -> Any:
        return self._bridge.Holder.from_array(source)

    def transpose(self, holder: Any, first: int, second: int) -> Any:
        return holder.transpose(first, second)

    def read(self, holder: Any) -> Any:
        return memoryview(holder).tolist()

    def keep(self, kept: Any, by: str) -> Callable[[], Any]:
        keeper: Callable[[], Any] = self._bridge.Keeper(kept).get
        return keeper
