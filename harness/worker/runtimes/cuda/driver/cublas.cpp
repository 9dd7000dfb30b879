// cuBLAS as a MultiplyFunction, on operands that are in device memory already.
#include <cublas_v2.h>

#include <string_view>
#include <tuple>
#include <type_traits>

#include "core/gemm/product.hpp"

namespace tensorsan {
namespace {

template <size_t kType, typename... Functions>
auto pick(Functions... functions) {
  return std::get<kType>(std::tuple(functions...));
}

template <typename Element>
Element scalar(const int (&parts)[2]) {
  if constexpr (std::is_floating_point_v<Element>) {
    return Element(parts[0]);
  } else {
    using Real = decltype(Element::x);
    return {Real(parts[0]), Real(parts[1])};
  }
}

cublasOperation_t operation_on(const Matrix& matrix) {
  return matrix.conjugated ? CUBLAS_OP_C : matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// `kType` counts in BLAS's order: S, D, C, Z.
template <size_t kType>
cublasStatus_t call(cublasHandle_t handle, const Product& product) {
  using Element =
      std::tuple_element_t<kType, std::tuple<float, double, cuComplex, cuDoubleComplex>>;
  const auto alpha = scalar<Element>(product.alpha);
  const auto beta = scalar<Element>(product.beta);
  const auto* a = reinterpret_cast<const Element*>(product.a.data);
  const auto* b = reinterpret_cast<const Element*>(product.b.data);
  auto* c = reinterpret_cast<Element*>(product.c.data);
  const auto [m, n, k] = std::tuple(int(product.m), int(product.n), int(product.k));
  const auto [lda, ldb, ldc] =
      std::tuple(int(product.a.leading), int(product.b.leading), int(product.c.leading));
  const cublasOperation_t on_a = operation_on(product.a);
  const cublasFillMode_t triangle = product.upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;

  const std::string_view routine = product.routine;
  if (routine == "gemm") {
    return pick<kType>(cublasSgemm, cublasDgemm, cublasCgemm, cublasZgemm)(
        handle, on_a, operation_on(product.b), m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  if (routine == "gemv") {
    const bool turned = product.a.transposed;
    return pick<kType>(cublasSgemv, cublasDgemv, cublasCgemv, cublasZgemv)(
        handle, on_a, turned ? k : m, turned ? m : k, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  if (routine == "syrk") {
    return pick<kType>(cublasSsyrk, cublasDsyrk, cublasCsyrk, cublasZsyrk)(
        handle, triangle, on_a, m, k, &alpha, a, lda, &beta, c, ldc);
  }
  if (routine == "symm") {
    const cublasSideMode_t side = product.a_on_right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
    return pick<kType>(cublasSsymm, cublasDsymm, cublasCsymm, cublasZsymm)(
        handle, side, triangle, m, n, &alpha, a, lda, b, ldb, &beta, c, ldc);
  }
  return pick<kType>(cublasSsymv, cublasDsymv, cublasCsymv, cublasZsymv)(
      handle, triangle, m, &alpha, a, lda, b, ldb, &beta, c, ldc);
}

cublasHandle_t the_handle = nullptr;

const char* refusal_for(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? nullptr : cublasGetStatusName(status);
}

}  // namespace
}  // namespace tensorsan

using namespace tensorsan;

// It does not start CUDA.
extern "C" [[gnu::visibility("default")]] int tensorsan_cublas_version(int part) {
  int number = 0;
  cublasGetProperty(libraryPropertyType(MAJOR_VERSION + part), &number);
  return number;
}

// Returns null, or why it failed.
extern "C" [[gnu::visibility("default")]] const char* tensorsan_start_cublas() {
  return refusal_for(cublasCreate(&the_handle));
}

extern "C" [[gnu::visibility("default")]] const char* tensorsan_multiply(const Product* product) {
  const std::string_view dtype = product->dtype;
  const auto typed = dtype == "float32"     ? call<0>
                     : dtype == "float64"   ? call<1>
                     : dtype == "complex64" ? call<2>
                                            : call<3>;
  return refusal_for(typed(the_handle, *product));
}
