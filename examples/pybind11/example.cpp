// A DLPack producer and consumer in pybind11: `tensorsan check example_pybind11`.
#include <dlpack/dlpack.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>
#include <memory>
#include <optional>
#include <vector>

namespace py = pybind11;
using namespace py::literals;

namespace {

using Pair = std::pair<int, int>;
using Versioned = DLManagedTensorVersioned;
constexpr Pair cpu{kDLCPU, 0};

template <class Managed>
constexpr bool is_versioned = std::is_same_v<Managed, Versioned>;
template <class Managed>
constexpr const char* capsule_name = is_versioned<Managed> ? "dltensor_versioned" : "dltensor";

void require(bool condition, const char* message) {
  if (!condition) throw py::buffer_error(message);
}

// It holds no Python object, so deleters need no GIL and stay safe after the interpreter ends.
struct Array {
  std::shared_ptr<void> owner;
  char* data = nullptr;
  DLDataType dtype;
  std::vector<int64_t> shape, strides;
  int64_t count = 1;
  bool read_only = false;

  Array(const DLTensor& view, std::shared_ptr<void> keep)
      : owner(std::move(keep)), dtype(view.dtype) {
    const auto [code, bits, lanes] = dtype;
    require(view.device.device_type == kDLCPU, "not on the CPU");
    require(code <= kDLFloat && lanes == 1, "only integers and floats are supported");
    require(bits == 16 || bits == 32 || bits == 64 || (bits == 8 && code != kDLFloat), "bad width");
    require(view.ndim == 0 || (view.ndim > 0 && view.shape), "invalid shape");
    shape.assign(view.shape, view.shape + view.ndim);
    strides.resize(view.ndim);
    for (int axis = view.ndim - 1; axis >= 0; --axis) {
      strides[axis] = view.strides ? view.strides[axis] : count;  // NULL means row-major.
      require(shape[axis] >= 0 && !__builtin_mul_overflow(count, shape[axis], &count) &&
                  count <= INT64_MAX / 8,
              "invalid extent");
    }
    require(count == 0 || view.data, "elements without data");
    if (count > 0) data = static_cast<char*>(view.data) + view.byte_offset;
  }

  Array copy() {
    const int size = dtype.bits / 8;
    auto bytes = std::make_shared<std::vector<char>>(count * size);
    for (int64_t index = 0; index < count; ++index) {
      int64_t offset = 0, rest = index;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        offset += rest % shape[axis] * strides[axis];
      }
      std::memcpy(bytes->data() + index * size, data + offset * size, size);
    }
    return {{bytes->data(), {kDLCPU, 0}, int(shape.size()), dtype, shape.data(), nullptr, 0},
            bytes};
  }
};

template <class Managed>
Array consume(py::handle capsule, const char* used_name) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name<Managed>));
  PyCapsule_SetName(capsule.ptr(), used_name);
  // Straight after the renaming, so that every way out calls the deleter exactly once.
  const std::shared_ptr<void> owner(managed, [](Managed* self) {
    if (self->deleter) self->deleter(self);
  });
  bool read_only = false;
  if constexpr (is_versioned<Managed>) {
    require(managed->version.major == DLPACK_MAJOR_VERSION, "unsupported major version");
    read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  }
  Array array(managed->dl_tensor, owner);
  array.read_only = read_only;
  return array;
}

Array from_dlpack(const py::object& source, std::optional<bool> copy) {
  const py::object method = source.attr("__dlpack__");
  py::object capsule;
  try {
    // Only False is passed on: a copy is made below, which also serves older producers.
    capsule = method("max_version"_a = Pair{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                     "copy"_a = copy == false ? copy : std::nullopt);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = method();
  }
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned");
  require(versioned || PyCapsule_IsValid(capsule.ptr(), "dltensor"), "not an unused capsule");
  Array array = versioned ? consume<Versioned>(capsule, "used_dltensor_versioned")
                          : consume<DLManagedTensor>(capsule, "used_dltensor");
  return copy == true ? array.copy() : array;
}

template <class Managed>
py::object produce(Array array, uint64_t flags) {
  using Export = std::pair<Managed, Array>;
  auto context = std::make_unique<Export>(Managed{}, std::move(array));
  auto& [managed, kept] = *context;
  managed.dl_tensor = {kept.data,  {kDLCPU, 0},       int(kept.shape.size()),
                       kept.dtype, kept.shape.data(), kept.strides.data(),
                       0};
  managed.manager_ctx = context.get();
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  if constexpr (is_versioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags = flags;
  }
  py::capsule capsule(&managed, capsule_name<Managed>, [](PyObject* self) {
    if (!PyCapsule_IsValid(self, capsule_name<Managed>)) return;  // A consumer has taken it.
    const py::error_scope keep_pending_exception;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, capsule_name<Managed>));
    unused->deleter(unused);
  });
  std::ignore = context.release();  // Only now does the capsule own it.
  return capsule;
}

py::object to_dlpack(Array& self, const py::object& stream, std::optional<Pair> max_version,
                     std::optional<Pair> device, std::optional<bool> copy) {
  require(device.value_or(cpu) == cpu, "only the CPU is supported");
  if (!stream.is_none()) throw py::value_error("the CPU has no streams");
  Array array = copy == true ? self.copy() : self;
  if (!max_version || max_version->first < 1) {
    require(!array.read_only, "a legacy capsule cannot be marked read-only");
    return produce<DLManagedTensor>(std::move(array), 0);
  }
  const uint64_t flags = (array.read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                         (copy == true ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  return produce<Versioned>(std::move(array), flags);
}

}  // namespace

PYBIND11_MODULE(example_pybind11, module) {
  py::class_<Array>(module, "Array")
      .def("__dlpack__", to_dlpack, py::kw_only(), "stream"_a = py::none(),
           "max_version"_a = py::none(), "dl_device"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack_device__", [](const Array&) { return cpu; });
  module.def("from_dlpack", from_dlpack, "source"_a, py::kw_only(), "copy"_a = py::none());
}
