import ctypes
from collections.abc import Callable
from typing import Any

import torch

from tensorsan import COMMON_DTYPES, Layout, ModuleAdapter, Shape
from tensorsan.adapter import has_few_numbers, nested_numbers
from tensorsan.adapters.torch_autograd import Autograd

_SPECIAL = (
    "complex64 complex128 bfloat16 complex32 float8_e4m3fn float8_e4m3fnuz float8_e5m2 "
    "float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2 bits8 bits16 bits1x8 bits2x4 bits4x2 "
    "qint8 quint8 qint32 int4 uint4"
)
DTYPES: dict[str, Any] = {
    name: getattr(torch, name)
    for name in (*COMMON_DTYPES, *_SPECIAL.split())
    if hasattr(torch, name)
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def _plain_dtype(name: str) -> Any:
    # A quantized tensor needs a scale too, which only `create` gives it.
    if name.startswith("q"):
        raise TypeError("not a plain type")
    return DTYPES[name]


def _whole_elements(buffer: Any, dtype: Any, offset: int) -> Any:
    size = torch.empty(0, dtype=dtype).element_size()
    return (memoryview(buffer).nbytes - offset) // size


def describe(tensor: Any) -> Layout:
    return (
        tensor.data_ptr(),
        NAMES.get(tensor.dtype, ""),
        tensor.shape,
        tensor.stride(),
        tensor.element_size(),
        False,
        tensor.is_conj(),
        tensor.is_neg(),
    )


class TorchAdapter(ModuleAdapter, Autograd):
    offers = ("dlpack", "tensor")
    dependable = True
    fork_safe = True
    has_read_only = False
    takes_capsules = True
    describe = staticmethod(describe)

    def __init__(self) -> None:
        super().__init__(torch)
        self.dtypes = list(DTYPES)
        torch.set_num_threads(1)

    def abilities(self) -> list[str]:
        return [name for name in super(ModuleAdapter, self).abilities() if name not in self._lacks]

    def create(self, dtype: str, shape: Shape, data: bytes) -> Any:
        if has_few_numbers(dtype, data):
            return torch.tensor(nested_numbers(dtype, shape, data), dtype=DTYPES[dtype])
        if dtype.startswith("q"):
            tensor = torch.quantize_per_tensor(torch.zeros(shape), 1.0, 0, DTYPES[dtype])
        else:
            tensor = torch.empty(shape, dtype=DTYPES[dtype])
        if data:
            ctypes.memmove(tensor.data_ptr(), data, len(data))
        return tensor

    def from_bytes(self, source: Any, dtype: str, offset: int) -> Any:
        kind = _plain_dtype(dtype)
        count = _whole_elements(source, kind, offset)
        return torch.frombuffer(source, dtype=kind, count=count, offset=offset)

    def from_ndarray(self, source: Any) -> Any:
        return torch.from_numpy(source)

    def from_tensor(self, source: Any) -> Any:
        return source

    def read(self, array: Any) -> Any:
        return array.tolist()

    def flip(self, array: Any, axis: int) -> Any:
        return array.flip(axis)

    def transpose(self, array: Any, first: int, second: int) -> Any:
        return array.transpose(first, second)

    def reinterpret(self, array: Any, dtype: str) -> Any:
        if array.is_quantized:
            raise TypeError("not a plain type")
        return array.view(_plain_dtype(dtype))

    def conjugate(self, array: Any) -> Any:
        return array.conj()

    def negate(self, array: Any) -> Any:
        return array._neg_view()

    def imag(self, array: Any) -> Any:
        return array.imag

    def copy(self, array: Any) -> Any:
        return array.clone()

    def convert(self, array: Any, dtype: str) -> Any:
        return array.to(_plain_dtype(dtype), copy=True)

    def write(self, array: Any, last_only: int, value: int) -> None:
        (array[(-1,) * array.ndim] if last_only else array).fill_(value)

    def resize(self, array: Any, count: int, other_references: int) -> None:
        array.resize_(count)

    def replace(self, array: Any) -> None:
        array.set_(array.clone())

    def move(self, array: Any) -> None:
        array.share_memory_()

    def relayout(self, array: Any) -> None:
        array.unsqueeze_(0)

    def keep(self, array: Any, by: str) -> Callable[[], Any]:
        if by == "view":
            if array._base is not None:
                raise ValueError("a view of a view keeps the first base")
            view = array.view_as(array)
            return lambda: view._base
        owner = torch.zeros(array.shape, dtype=array.dtype, requires_grad=True)
        if by == "grad":
            owner.grad = array
            return lambda: owner.grad
        if by == "saved":
            node: Any = (owner * array).grad_fn
            if node._saved_other is not array:
                raise ValueError("saved-tensor hooks keep another tensor in its place")
            return lambda: node._saved_other
        raise ValueError(f"{by} is not loaded")
