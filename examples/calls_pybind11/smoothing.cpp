// An ordinary pybind11 extension, which knows nothing of tensorsan. With it on Python's path:
//
//   tensorsan fuzz calls smoothing --from test_smoothing.py
//
// `planted_differences` has a mistake, put there to be found. The rest is correct.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace py = pybind11;

namespace {

// pybind11 copies an argument that is not contiguous, or not of this type.
using Contiguous = py::array_t<double, py::array::c_style | py::array::forcecast>;
// This one takes any strides as they are.
using Strided = py::array_t<double>;

void require_vector(const py::array& array) {
  if (array.ndim() != 1) throw py::value_error("expected an array with one dimension");
}

Contiguous differences_of(const double* values, py::ssize_t count) {
  Contiguous result(std::max<py::ssize_t>(count - 1, 0));
  double* out = result.mutable_data();
  for (py::ssize_t i = 1; i < count; ++i) out[i - 1] = values[i] - values[i - 1];
  return result;
}

Contiguous differences(const Contiguous& signal) {
  require_vector(signal);
  return differences_of(signal.data(), signal.size());
}

// The planted mistake: it accepts strides and then ignores them. Its test passes.
Contiguous planted_differences(const Strided& signal) {
  require_vector(signal);
  return differences_of(signal.data(), signal.size());
}

class Filter {
 public:
  // The taps are copied, since the caller may drop or change its array.
  explicit Filter(const Contiguous& taps) : taps_(taps.data(), taps.data() + taps.size()) {
    require_vector(taps);
  }

  Contiguous apply(const Contiguous& signal) const {
    require_vector(signal);
    Contiguous result(signal.size());
    double* out = result.mutable_data();
    const double* in = signal.data();
    for (std::size_t i = 0; i < static_cast<std::size_t>(signal.size()); ++i) {
      out[i] = 0;
      for (std::size_t j = 0; j <= i && j < taps_.size(); ++j) out[i] += taps_[j] * in[i - j];
    }
    return result;
  }

  const std::vector<double>& taps() const { return taps_; }

 private:
  std::vector<double> taps_;
};

// A view, with the filter as its base so that the filter outlives it.
Contiguous taps_of(const py::object& self) {
  const std::vector<double>& taps = self.cast<const Filter&>().taps();
  return Contiguous(static_cast<py::ssize_t>(taps.size()), taps.data(), self);
}

}  // namespace

PYBIND11_MODULE(smoothing, module) {
  module.def("differences", differences, py::arg("signal"));
  module.def("planted_differences", planted_differences, py::arg("signal"));
  py::class_<Filter>(module, "Filter")
      .def(py::init<const Contiguous&>(), py::arg("taps"))
      .def("apply", &Filter::apply, py::arg("signal"))
      .def_property_readonly("taps", taps_of);
}
