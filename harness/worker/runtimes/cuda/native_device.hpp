#pragma once

#include "worker/model/runtime.hpp"
#include "worker/runtimes/cuda/device.hpp"

namespace tensorsan {

// Our own producer and consumer of GPU tensors. It takes the requests that a
// tensorsan.DeviceAdapter has methods for. Between programs it calls `drain`.
std::unique_ptr<Runtime> make_native_device_runtime(void (*drain)());

// As Device::fill, but pinned memory is written by the host, at once.
void fill_floats(Stream stream, Floats target, Memory memory, float first, float increment);

}  // namespace tensorsan
