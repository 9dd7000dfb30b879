#pragma once

#include <cstdint>

// One matrix product, as every GEMM back end receives it. Plain data, because some back ends are
// compiled apart from tensorsan.
namespace tensorsan {

// A factor or the result, after any transposition. Strides count elements.
struct Matrix {
  char* data;  // Element (0, 0) of the first batch.
  int64_t rows, columns, batches;
  int64_t row_stride, column_stride, batch_stride;
  int64_t lowest, span;  // Its elements lie in [lowest, lowest + span) from `data`.
  int64_t leading;       // For BLAS: the leading dimension, or a vector's increment.
  bool transposed;       // For BLAS: it is stored as its transpose.
  bool conjugated;
  bool is_vector;
};

// c = alpha * a * b + beta * c; with `a_on_right`, b * a takes the place of a * b.
struct Product {
  const char* routine;
  const char* dtype;
  int element_size;
  int64_t m, n, k, batches;
  int alpha[2], beta[2];  // Real and imaginary parts.
  Matrix a, b, c;
  bool row_major;
  bool prefers_cblas;
  bool a_on_right;
  bool upper;  // The triangle that a symmetric or Hermitian matrix keeps.
  int threads;
};

// What a compiled back end exports. `tensorsan_multiply` returns null, or why it refused.
using MultiplyFunction = const char*(const Product*);

}  // namespace tensorsan
