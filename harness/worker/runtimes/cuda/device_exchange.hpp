#pragma once

#include <string_view>

#include "worker/protocols/dlpack/consumer.hpp"
#include "worker/runtimes/cuda/device.hpp"

// Our own side of a DLPack exchange of GPU or pinned memory. The caller holds the GIL.
namespace tensorsan {

// A name from tensorsan/_device.py.
py::Ref device_support(std::string_view name);

TensorView view_of(Floats floats);
// Nothing unless it is one axis of float32 that runs forwards.
std::optional<Floats> floats_of(const TensorView& view);

struct DeviceArray {
  std::shared_ptr<const void> owner;
  Floats floats;
  Memory memory;
  bool is_imported = false;
};

py::Ref export_array(const DeviceArray& array, DLDeviceType device, bool versioned, bool copied);
// Its owner calls the deleter.
DeviceArray import_array(const py::Ref& capsule);

}  // namespace tensorsan
