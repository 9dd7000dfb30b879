"""The base class of adapters for GPU libraries. docs/cuda.md lists the methods to define."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from tensorsan.adapter import Adapter


class Offer:
    """A DLPack producer that passes each request on, and remembers a forbidden stream."""

    def __init__(self, export: Callable[..., Any], device: Callable[[], Any]) -> None:
        self._export = export
        self._device = device
        self.was_given_zero = False

    def __dlpack__(self, **keywords: Any) -> Any:
        if keywords.get("stream") == 0:
            self.was_given_zero = True
            keywords["stream"] = 1
        return self._export(**keywords)

    def __dlpack_device__(self) -> Any:
        return self._device()


class DeviceAdapter(Adapter):
    """Each `stream` is a CUDA stream as DLPack numbers it: 1 for the default one, or a handle."""

    dtypes = ("float32",)
    offers = ()
    # It is only imported before the fork. CUDA, with its threads, starts in each worker.
    fork_safe = True
    # For tensorsan's own tests: it runs on the simulated device, and no GPU is used.
    simulated = False

    def abilities(self) -> list[str]:
        return super().abilities() + (["lend"] if hasattr(self, "receive") else [])

    def on_stream(self, stream: int) -> AbstractContextManager[Any]:
        """Makes `stream` the library's current one, on this thread."""
        raise NotImplementedError

    def disable_pool(self) -> None:
        """Gives each array an allocation of its own, whose bounds compute-sanitizer can see."""

    def offer(self, array: Any, stream: int) -> Offer:
        # The consumer may be the same library, with another stream as its current one.
        def export(**keywords: Any) -> Any:
            with self.on_stream(stream):
                return array.__dlpack__(**keywords)

        return Offer(export, array.__dlpack_device__)

    def narrow(self, array: Any, stream: int, start: int, step: int) -> Any:
        return array[start::step]
