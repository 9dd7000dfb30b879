#include "worker/runtimes/cuda/device_exchange.hpp"

#include "worker/protocols/dlpack/producer.hpp"

namespace tensorsan {
namespace {

constexpr int64_t kFloatSize = sizeof(float);

const DType& float32() { return *find_dtype("float32"); }

}  // namespace

py::Ref device_support(std::string_view name) {
  return py::Ref::own(PyImport_ImportModule("tensorsan._device")).attribute(name);
}

TensorView view_of(Floats floats) {
  return {floats.address, &float32(), {floats.count}, {floats.stride * kFloatSize}};
}

std::optional<Floats> floats_of(const TensorView& view) {
  if (view.dtype != &float32() || view.rank() != 1 || view.count() < 1) return std::nullopt;
  // The stride of a single element means nothing, and libraries change it freely.
  const int64_t stride = view.count() == 1 ? kFloatSize : view.strides[0];
  if (stride <= 0 || stride % kFloatSize != 0) return std::nullopt;
  return Floats{view.address, view.count(), stride / kFloatSize};
}

py::Ref export_array(const DeviceArray& array, DLDeviceType device, bool versioned, bool copied) {
  const ManagedTensor managed =
      export_view(view_of(array.floats), array.owner, {versioned, copied});
  managed.tensor().device.device_type = device;
  return make_capsule(managed);
}

DeviceArray import_array(const py::Ref& capsule) {
  const auto imported = std::make_shared<ImportedTensor>(take_capsule(capsule));
  const ManagedTensor& managed = imported->managed;
  if (managed.is_versioned && managed.versioned().version.major != DLPACK_MAJOR_VERSION) {
    throw Refusal{"BufferError", "unknown version"};
  }
  const DLTensor& tensor = managed.tensor();
  std::optional<Floats> floats;
  if (tensor.ndim == 1) {
    floats = floats_of({uintptr_t(tensor.data) + tensor.byte_offset,
                        find_dtype({tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes}),
                        {tensor.shape[0]},
                        {tensor.strides == nullptr ? kFloatSize : tensor.strides[0] * kFloatSize}});
  }
  if (!floats) throw Refusal{"BufferError", "not one axis of float32"};
  // PyTorch and CuPy export pinned memory as the CPU's.
  const DLDeviceType type = tensor.device.device_type;
  return {imported, *floats,
          type == kDLCPU || type == kDLCUDAHost ? Memory::pinned : Memory::device, true};
}

}  // namespace tensorsan
