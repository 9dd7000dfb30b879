// The `aten` GEMM back end: ATen's own C++ calls, with no Python in between.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/addmv.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/dot.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/mv.h>

#include <map>
#include <string>

#include "product.hpp"

namespace tensorsan {
namespace {

at::Tensor tensor_of(const Matrix& matrix, const Product& product, bool is_batched) {
  static const std::map<std::string, at::ScalarType> types = {{"float32", at::kFloat},
                                                              {"float64", at::kDouble},
                                                              {"complex64", at::kComplexFloat},
                                                              {"complex128", at::kComplexDouble},
                                                              {"float16", at::kHalf},
                                                              {"bfloat16", at::kBFloat16},
                                                              {"int8", at::kChar},
                                                              {"int32", at::kInt},
                                                              {"int64", at::kLong}};
  std::vector<int64_t> sizes = {matrix.rows, matrix.columns};
  std::vector<int64_t> strides = {matrix.row_stride, matrix.column_stride};
  if (matrix.is_vector) {
    sizes = {matrix.rows * matrix.columns};
    strides = {matrix.leading};
  } else if (is_batched) {
    sizes.insert(sizes.begin(), product.batches);
    strides.insert(strides.begin(), matrix.batch_stride);
  }
  const at::Tensor tensor = at::from_blob(matrix.data, sizes, strides, types.at(product.dtype));
  return matrix.conjugated ? tensor.conj() : tensor;
}

at::Scalar scalar_of(const int (&parts)[2]) {
  return parts[1] == 0 ? at::Scalar(parts[0]) : c10::complex<double>(parts[0], parts[1]);
}

void multiply(const Product& product) {
  const std::string routine = product.routine;
  const bool is_batched = routine == "bmm" || routine == "baddbmm" || product.batches != 1;
  at::Tensor a = tensor_of(product.a, product, is_batched);
  at::Tensor b = tensor_of(product.b, product, is_batched);
  at::Tensor c = tensor_of(product.c, product, is_batched);
  const at::Scalar alpha = scalar_of(product.alpha);
  const at::Scalar beta = scalar_of(product.beta);
  if (at::get_num_threads() != product.threads) at::set_num_threads(product.threads);
  if (routine == "mm") {
    at::mm_out(c, a, b);
  } else if (routine == "addmm") {
    at::addmm_out(c, c, a, b, beta, alpha);
  } else if (routine == "bmm") {
    at::bmm_out(c, a, b);
  } else if (routine == "baddbmm") {
    at::baddbmm_out(c, c, a, b, beta, alpha);
  } else if (routine == "mv") {
    at::mv_out(c, a, b);
  } else if (routine == "addmv") {
    at::addmv_out(c, c, a, b, beta, alpha);
  } else if (routine == "inner") {
    at::Tensor result = c.select(0, 0);
    at::dot_out(result, a, b);
  } else {
    // A shared factor goes in as one matrix, for matmul itself to broadcast.
    if (product.a.batches < product.batches && product.b.batches == product.batches) a = a[0];
    if (product.b.batches < product.batches && product.a.batches == product.batches) b = b[0];
    at::matmul_out(c, a, b);
  }
}

}  // namespace
}  // namespace tensorsan

extern "C" [[gnu::visibility("default")]] const char* tensorsan_multiply(
    const tensorsan::Product* product) {
  static std::string refusal;
  try {
    tensorsan::multiply(*product);
    return nullptr;
  } catch (const c10::Error& error) {
    refusal = error.what_without_backtrace();
    return refusal.c_str();
  }
}
