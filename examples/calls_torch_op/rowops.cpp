// An ordinary custom operator, which knows nothing of tensorsan. With it on Python's path:
//
//   tensorsan fuzz calls rowops --from test_rowops.py
//
// `planted_scale_rows` has a mistake, put there to be found. `scale_rows` is correct.
// It uses libtorch's stable interface, whose few headers compile in seconds.
#include <Python.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <cstdint>

namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

void check_arguments(const Tensor& matrix, const Tensor& factors) {
  STD_TORCH_CHECK(matrix.scalar_type() == ScalarType::Float, "the matrix must be float32");
  STD_TORCH_CHECK(factors.scalar_type() == ScalarType::Float, "the factors must be float32");
  STD_TORCH_CHECK(matrix.dim() == 2 && factors.dim() == 1 && factors.size(0) == matrix.size(0),
                  "expected a matrix, and one factor for each of its rows");
}

Tensor scale_contiguous_rows(const Tensor& matrix, const Tensor& factors) {
  const std::int64_t columns = matrix.size(1);
  Tensor result = torch::stable::new_empty(matrix, {matrix.size(0), columns});
  const auto* in = matrix.const_data_ptr<float>();
  const auto* factor = factors.const_data_ptr<float>();
  auto* out = result.mutable_data_ptr<float>();
  const std::int64_t count = result.numel();
  for (std::int64_t i = 0; i < count; ++i) out[i] = in[i] * factor[i / columns];
  return result;
}

Tensor scale_rows(const Tensor& matrix, const Tensor& factors) {
  check_arguments(matrix, factors);
  return scale_contiguous_rows(torch::stable::contiguous(matrix),
                               torch::stable::contiguous(factors));
}

// The planted mistake: only one of the two arguments is made contiguous. Its test passes.
Tensor planted_scale_rows(const Tensor& matrix, const Tensor& factors) {
  check_arguments(matrix, factors);
  return scale_contiguous_rows(torch::stable::contiguous(matrix), factors);
}

}  // namespace

STABLE_TORCH_LIBRARY(rowops, library) {
  library.def("scale_rows(Tensor matrix, Tensor factors) -> Tensor");
  library.def("planted_scale_rows(Tensor matrix, Tensor factors) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(rowops, CPU, library) {
  library.impl("scale_rows", TORCH_BOX(&scale_rows));
  library.impl("planted_scale_rows", TORCH_BOX(&planted_scale_rows));
}

// An empty module, so that `import rowops` loads this library and registers the operators.
PyMODINIT_FUNC PyInit_rowops() {  // NOLINT(readability-identifier-naming)
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "rowops", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  return PyModule_Create(&definition);
}
