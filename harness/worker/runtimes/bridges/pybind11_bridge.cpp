// The pybind11 runtime: memory held as an extension's author would hold it, by buffer_info,
// py::array, a capsule or keep_alive. It is compiled for each tested environment.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>
#include <memory>

namespace py = pybind11;

namespace {

using Extents = std::vector<py::ssize_t>;

struct Holder {
  void* data = nullptr;
  py::ssize_t item_size = 0;
  std::string format;
  Extents shape;
  Extents strides;
  bool read_only = false;
  // At most one of these keeps `data` alive; a transposed holder relies on keep_alive.
  std::shared_ptr<char[]> own;
  std::shared_ptr<py::buffer_info> buffer;
  py::object array;
};

Holder over(const py::buffer_info& info) {
  return {info.ptr, info.itemsize, info.format, info.shape, info.strides, info.readonly, {}, {},
          {}};
}

Holder create(const std::string& format, const Extents& shape, const std::string& bytes) {
  const auto item_size = py::module_::import("struct").attr("calcsize")(format).cast<py::ssize_t>();
  const std::shared_ptr<char[]> own(new char[bytes.size()]);
  std::memcpy(own.get(), bytes.data(), bytes.size());
  return {own.get(), item_size, format, shape, py::detail::c_strides(shape, item_size),
          false,     own,       {},     {}};
}

Holder from_buffer(const py::buffer& source) {
  const auto taken = std::make_shared<py::buffer_info>(source.request());
  Holder holder = over(*taken);
  holder.buffer = taken;
  return holder;
}

Holder from_array(const py::array& source) {
  Holder holder = over(source.request());
  holder.array = source;
  return holder;
}

py::buffer_info describe(const Holder& holder) {
  return {holder.data,  holder.item_size, holder.format,   py::ssize_t(holder.shape.size()),
          holder.shape, holder.strides,   holder.read_only};
}

py::array to_array(const py::object& self) {
  const auto& holder = self.cast<const Holder&>();
  py::object base = self;
  if (holder.own) {
    auto share = std::make_unique<std::shared_ptr<char[]>>(holder.own);
    base = py::capsule(share.get(),
                       [](void* kept) { delete static_cast<std::shared_ptr<char[]>*>(kept); });
    [[maybe_unused]] const auto* owned_by_capsule = share.release();
  }
  py::array array(py::dtype(describe(holder)), holder.shape, holder.strides, holder.data, base);
  if (holder.read_only) array.attr("setflags")(false);
  return array;
}

Holder transpose(const Holder& source, size_t first, size_t second) {
  Holder holder = over(describe(source));
  std::swap(holder.shape.at(first), holder.shape.at(second));
  std::swap(holder.strides.at(first), holder.strides.at(second));
  return holder;
}

// Owns a Python object where the collector cannot see it.
struct Keeper {
  py::object kept;
};

}  // namespace

#ifdef Py_GIL_DISABLED
PYBIND11_MODULE(tensorsan_pybind11, module, py::mod_gil_not_used()) {
#else
PYBIND11_MODULE(tensorsan_pybind11, module) {
#endif
  module.attr("pybind11_version") =
      py::str("{}.{}.{}")
          .format(PYBIND11_VERSION_HEX >> 24, PYBIND11_VERSION_HEX >> 16 & 255,
                  PYBIND11_VERSION_HEX >> 8 & 255);
  py::class_<Holder>(module, "Holder", py::buffer_protocol(), py::dynamic_attr())
      .def_static("create", create)
      .def_static("from_buffer", from_buffer)
      .def_static("from_array", from_array)
      .def_buffer(describe)
      .def("to_array", to_array)
      .def("transpose", transpose, py::keep_alive<0, 1>());
  py::class_<Keeper>(module, "Keeper")
      .def(py::init([](py::object kept) { return Keeper{std::move(kept)}; }))
      .def("get", [](const Keeper& keeper) { return keeper.kept; });
}
