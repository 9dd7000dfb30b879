// A DLPack producer and consumer on nb::ndarray: `tensorsan check example_nanobind`.
// nanobind makes and takes the capsules. The code here adds the checks that it leaves out.
#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <cstring>
#include <memory>
#include <vector>

namespace nb = nanobind;
using namespace nb::literals;

namespace {

using Pair = std::pair<int, int>;
using Writable = nb::ndarray<nb::array_api, nb::device::cpu>;
using Readable = nb::ndarray<nb::array_api, nb::device::cpu, nb::ro>;
constexpr Pair cpu{kDLCPU, 0};

void require(bool condition, const char* message) {
  if (!condition) throw nb::buffer_error(message);
}

struct Array {
  Readable elements;  // Exports stay writable if this was converted from a Writable.
  bool read_only;

  // The producer's deleter may run Python code, which would lose an exception in flight.
  ~Array() {
    const nb::error_scope keep_pending_exception;
    elements = Readable();
  }
};

Array copy_of(const Readable& source) {
  const auto size = int64_t(source.itemsize());
  auto bytes = std::make_unique<std::vector<char>>(source.nbytes());
  char* data = bytes->data();
  for (int64_t index = 0; index < int64_t(source.size()); ++index) {
    int64_t offset = 0, rest = index;
    for (size_t axis = source.ndim(); axis-- > 0; rest /= source.shape_ptr()[axis]) {
      offset += rest % source.shape_ptr()[axis] * source.stride(axis);
    }
    std::memcpy(data + index * size, static_cast<const char*>(source.data()) + offset * size, size);
  }
  const nb::capsule owner(
      bytes.get(), [](void* self) noexcept { delete static_cast<std::vector<char>*>(self); });
  std::ignore = bytes.release();  // Only now does the capsule own it.
  const std::vector<size_t> shape(source.shape_ptr(), source.shape_ptr() + source.ndim());
  const Writable copy(data, shape.size(), shape.data(), owner, nullptr, source.dtype());
  return {Readable(copy), false};
}

// Null for a legacy capsule.
DLManagedTensorVersioned* versioned_in(nb::handle capsule) {
  const char* name = "dltensor_versioned";
  if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
  return static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

// nanobind trusts all of this. A refused capsule keeps its name, so it deletes its own tensor.
void check(nb::handle capsule) {
  const DLManagedTensorVersioned* managed = versioned_in(capsule);
  require(managed || PyCapsule_IsValid(capsule.ptr(), "dltensor"), "not an unused capsule");
  require(!managed || managed->version.major == DLPACK_MAJOR_VERSION, "unsupported major version");
  const DLTensor& view =
      managed ? managed->dl_tensor
              : static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))
                    ->dl_tensor;
  const auto [code, bits, lanes] = view.dtype;
  require(view.device.device_type == kDLCPU, "not on the CPU");
  require(code <= kDLFloat && lanes == 1, "only integers and floats are supported");
  require(bits == 16 || bits == 32 || bits == 64 || (bits == 8 && code != kDLFloat), "bad width");
  require(view.ndim == 0 || (view.ndim > 0 && view.shape), "invalid shape");
  int64_t bytes = bits / 8;
  for (int axis = 0; axis < view.ndim; ++axis) {
    require(view.shape[axis] >= 0 && !__builtin_mul_overflow(bytes, view.shape[axis], &bytes),
            "invalid extent");
  }
  require(bytes == 0 || view.data, "elements without data");
}

// An nb::ndarray parameter would be shorter, but it hides the exceptions of __dlpack__.
Array from_dlpack(nb::handle source, std::optional<bool> copy) {
  const nb::object method = source.attr("__dlpack__");
  nb::object capsule;
  try {
    // Only False is passed on: a copy is made below, which also serves older producers.
    capsule = method("max_version"_a = Pair{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                     "copy"_a = copy == false ? copy : std::nullopt);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = method();
  }
  check(capsule);
  const DLManagedTensorVersioned* managed = versioned_in(capsule);
  const bool read_only = managed && (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY);
  const Readable elements =
      read_only ? nb::cast<Readable>(capsule) : Readable(nb::cast<Writable>(capsule));
  return copy == true ? copy_of(elements) : Array{elements, read_only};
}

// nanobind's own __dlpack__ heeds only max_version, so the other arguments are dealt with here.
nb::object to_dlpack(const Array& self, nb::handle stream, std::optional<Pair> max_version,
                     std::optional<Pair> device, std::optional<bool> copy) {
  require(device.value_or(cpu) == cpu, "only the CPU is supported");
  if (!stream.is_none()) throw nb::value_error("the CPU has no streams");
  const Array array = copy == true ? copy_of(self.elements) : self;
  const bool versioned = max_version && max_version->first >= 1;
  require(versioned || !array.read_only, "a legacy capsule cannot be marked read-only");
  nb::object capsule = nb::cast(array.elements, nb::rv_policy::reference)
                           .attr("__dlpack__")("max_version"_a = max_version);
  if (versioned && copy == true) versioned_in(capsule)->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return capsule;
}

}  // namespace

NB_MODULE(example_nanobind, module) {
  nb::class_<Array>(module, "Array")
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Array&) { return cpu; });
  module.def("from_dlpack", from_dlpack, "source"_a, nb::kw_only(), "copy"_a = nb::none());
}
