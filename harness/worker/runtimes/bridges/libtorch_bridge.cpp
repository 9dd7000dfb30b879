// The libtorch runtime: tensors that C++ owns. It is compiled for each tested PyTorch, so it keeps
// to C++17, and to the few ATen headers and calls that every version has.
#include <ATen/DLConvertor.h>
#include <pybind11/complex.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Dtype.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>
#include <cstring>

namespace py = pybind11;

namespace {

using Extents = std::vector<int64_t>;

struct Owned {
  at::Tensor value;
};

at::ScalarType scalar_type(const py::object& dtype) {
  return reinterpret_cast<THPDtype*>(dtype.ptr())->scalar_type;
}

template <typename Managed>
struct Names {
  static constexpr bool kLegacy = std::is_same_v<Managed, DLManagedTensor>;
  static constexpr const char* kFresh = kLegacy ? "dltensor" : "dltensor_versioned";
  static constexpr const char* kUsed = kLegacy ? "used_dltensor" : "used_dltensor_versioned";
};

template <typename Managed>
Managed* unused_export(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Names<Managed>::kFresh) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Names<Managed>::kFresh));
}

template <typename Managed>
py::object capsule_of(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, Names<Managed>::kFresh, [](PyObject* dying) {
    const py::error_scope pending;
    if (auto* unused = unused_export<Managed>(dying)) unused->deleter(unused);
  });
  if (capsule != nullptr) return py::reinterpret_steal<py::object>(capsule);
  managed->deleter(managed);
  throw py::error_already_set();
}

// The capsule stays the owner until `import` has succeeded.
template <typename Managed, typename Import>
Owned consume(const py::object& capsule, Import import) {
  auto* managed = unused_export<Managed>(capsule.ptr());
  if (managed == nullptr) throw py::value_error("not an unused DLPack capsule");
  Owned tensor = {import(managed)};
  PyCapsule_SetName(capsule.ptr(), Names<Managed>::kUsed);
  return tensor;
}

py::object to_dlpack(const Owned& tensor, const py::object&, const py::object& max_version,
                     const py::object& device, const py::object& copy) {
  if (!device.is_none() && device.cast<std::pair<int, int>>() != std::pair(1, 0)) {
    throw py::buffer_error("CPU only");
  }
  // torch.Tensor.__dlpack__ makes this check in Python; at::toDLPack leaves it to its caller.
  if (tensor.value.is_conj() || tensor.value.is_neg()) throw py::buffer_error("a lazy view");
  if (copy.is(py::bool_(true))) throw py::buffer_error("at::toDLPack does not copy");
#ifdef DLPACK_MAJOR_VERSION
  if (!max_version.is_none()) return capsule_of(at::toDLPackVersioned(tensor.value));
#endif
  return capsule_of(at::toDLPack(tensor.value));
}

Owned from_dlpack(const py::object& capsule) {
#ifdef DLPACK_MAJOR_VERSION
  if (auto* offered = unused_export<DLManagedTensorVersioned>(capsule.ptr())) {
    if (offered->version.major != DLPACK_MAJOR_VERSION) throw py::buffer_error("unknown version");
    return consume<DLManagedTensorVersioned>(
        capsule, [](auto* managed) { return at::fromDLPackVersioned(managed); });
  }
#endif
  return consume<DLManagedTensor>(capsule, [](auto* managed) { return at::fromDLPack(managed); });
}

Owned from_blob(const py::object& capsule) {
  return consume<DLManagedTensor>(capsule, [](DLManagedTensor* managed) {
    const DLTensor& given = managed->dl_tensor;
    if (given.device.device_type != kDLCPU || given.strides == nullptr) {
      throw py::buffer_error("from_blob needs CPU memory and strides");
    }
    const at::IntArrayRef strides(given.strides, given.ndim);
    if (std::any_of(strides.begin(), strides.end(), [](int64_t stride) { return stride < 0; })) {
      throw py::buffer_error("from_blob takes no negative strides");
    }
    // The capsule keeps the export if from_blob throws, so the deleter is armed afterwards.
    const auto armed = std::make_shared<bool>(false);
    const auto release = [managed, armed](void*) {
      if (*armed && managed->deleter != nullptr) managed->deleter(managed);
    };
    const auto owner = std::shared_ptr<void>(nullptr, release);
    at::Tensor tensor = at::from_blob(
        static_cast<char*>(given.data) + given.byte_offset,
        at::IntArrayRef(given.shape, given.ndim), strides, [owner](void*) {},
        at::TensorOptions().dtype(at::toScalarType(given.dtype)));
    *armed = true;
    return tensor;
  });
}

Owned create(const py::object& dtype, const Extents& shape, const std::string& bytes) {
  const at::Tensor tensor = at::empty(shape, at::TensorOptions().dtype(scalar_type(dtype)));
  if (!bytes.empty()) std::memcpy(tensor.data_ptr(), bytes.data(), bytes.size());
  return {tensor};
}

py::tuple describe(const Owned& tensor) {
  const at::Tensor& value = tensor.value;
  const py::handle dtype(reinterpret_cast<PyObject*>(torch::getTHPDtype(value.scalar_type())));
  return py::make_tuple(uintptr_t(value.data_ptr()), dtype, value.sizes().vec(),
                        value.strides().vec(), value.element_size(), false, value.is_conj(),
                        value.is_neg());
}

std::vector<std::complex<double>> values(const Owned& tensor) {
  const at::Tensor wide =
      at::empty(tensor.value.sizes(), at::kComplexDouble).copy_(tensor.value.detach());
  const auto* first = static_cast<const std::complex<double>*>(wide.data_ptr());
  return {first, first + wide.numel()};
}

void write_value(const Owned& tensor, int last_only, int64_t value) {
  at::Tensor target = tensor.value;
  while (last_only != 0 && target.dim() > 0) target = target.select(0, -1);
  target.fill_(value);
}

Owned from_python(const py::object& object) {
  if (!THPVariable_Check(object.ptr())) throw py::type_error("not a torch.Tensor");
  return {THPVariable_Unpack(object.ptr())};
}

py::object to_python(const Owned& tensor) {
  PyObject* object = THPVariable_Wrap(tensor.value);
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

// Binds `function`, which maps an at::Tensor and `Arguments` to another, as a method.
template <typename... Arguments, typename Function>
void derive(py::class_<Owned>& bound, const char* name, Function function) {
  bound.def(name, [function](const Owned& tensor, const Arguments&... arguments) {
    return Owned{function(tensor.value, arguments...)};
  });
}

}  // namespace

PYBIND11_MODULE(tensorsan_libtorch, module) {
  py::class_<Owned> bound(module, "Tensor", py::module_local());
#ifdef DLPACK_MAJOR_VERSION
  bound.attr("has_versioned") = true;
#else
  bound.attr("has_versioned") = false;
#endif
  bound.def_static("create", create)
      .def_static("from_dlpack", from_dlpack)
      .def_static("from_blob", from_blob)
      .def_static("from_python", from_python)
      .def("to_python", to_python)
      .def("__dlpack__", to_dlpack, py::arg("stream") = py::none(),
           py::arg("max_version") = py::none(), py::arg("dl_device") = py::none(),
           py::arg("copy") = py::none())
      .def("__dlpack_device__", [](const Owned&) { return std::pair(1, 0); })
      .def("describe", describe)
      .def("values", values)
      .def("write", write_value)
      .def("resize", [](Owned& tensor, int64_t count) { tensor.value.resize_({count}); })
      .def("replace", [](Owned& tensor) { tensor.value.set_(tensor.value.clone()); })
      .def("relayout", [](Owned& tensor) { tensor.value.unsqueeze_(0); })
      .def("release", [](Owned& tensor) {
        const py::gil_scoped_release unlocked;
        tensor.value.reset();
      });

  using Axis = int64_t;
  derive<Axis, int64_t, int64_t, int64_t>(
      bound, "slice", [](auto& value, auto... arguments) { return value.slice(arguments...); });
  derive<Axis, int64_t>(bound, "index",
                        [](auto& value, Axis axis, int64_t at) { return value.select(axis, at); });
  derive<Axis>(bound, "flip", [](auto& value, Axis axis) { return value.flip({axis}); });
  derive<Axis, Axis>(bound, "transpose",
                     [](auto& value, Axis one, Axis other) { return value.transpose(one, other); });
  derive<Axis, Axis>(bound, "diagonal",
                     [](auto& it, auto... two) { return it.diagonal(0, two...); });
  derive<Extents>(bound, "broadcast", [](auto& value, auto& shape) { return value.expand(shape); });
  derive<Extents>(bound, "reshape", [](auto& value, auto& shape) { return value.reshape(shape); });
  derive<>(bound, "conjugate", [](auto& value) { return value.conj(); });
  derive<>(bound, "negate", [](auto& value) { return value._neg_view(); });
  derive<>(bound, "imag", [](auto& value) { return at::imag(value); });
  derive<>(bound, "copy", [](auto& value) { return value.clone(); });
  derive<py::object>(bound, "convert", [](auto& value, auto& dtype) {
    return value.to(scalar_type(dtype), false, true);
  });
  derive<std::string>(bound, "compute", [](auto& value, auto& kernel) {
    return kernel == "sum" ? value.sum() : value.add(value);
  });
}
