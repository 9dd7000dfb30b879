"""Decides which of the loaded adapters can work on the GPU."""

from typing import Any

from tensorsan import DeviceAdapter, _device
from tensorsan._device import UnusableError

Loaded = list[tuple[Any, str | None]]


def _open_for(loaded: Loaded) -> str:
    try:
        return _device.prepare(any(getattr(adapter, "simulated", False) for adapter, _ in loaded))
    except UnusableError as error:
        raise UnusableError(f"no usable GPU: {error}") from None


def keep_usable(
    loaded: Loaded, request: dict[str, Any], skipped: dict[str, str]
) -> tuple[Loaded, dict[str, str]]:
    """Gives them, and the report's entry for the device. Only built-in ones may be left out."""
    uses_gpu = request.get("uses_gpu", False)
    for adapter, spec in loaded:
        if isinstance(adapter, DeviceAdapter) and not uses_gpu:
            raise UnusableError(f"{spec} is for the GPU: use `tensorsan run streams --with {spec}`")
        if uses_gpu and not isinstance(adapter, DeviceAdapter):
            raise UnusableError(f"{spec} needs a tensorsan.DeviceAdapter to run on the GPU")
    if not uses_gpu:
        return loaded, {}
    name = _open_for(loaded)
    usable: Loaded = []
    for adapter, spec in loaded:
        assert isinstance(adapter, DeviceAdapter)
        try:
            _device.enlist(adapter, without_pool=request["compute_sanitizer"])
            usable.append((adapter, spec))
        except UnusableError as error:
            if spec is not None:
                raise UnusableError(f"cannot use {spec}: {error}") from None
            skipped[adapter.name] = str(error)
    return usable, {"device": name}
