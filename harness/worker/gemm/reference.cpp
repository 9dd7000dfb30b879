#include "worker/gemm/reference.hpp"

#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "core/values/values.hpp"
#include "worker/gemm/matrix_vector.hpp"

namespace tensorsan::gemm {
namespace {

constexpr int kHeaviestWeight = 1021;

Number scalar_of(const int (&parts)[2]) { return {double(parts[0]), double(parts[1])}; }

std::string spelled(Number number) {
  return number.imag() == 0 ? text("{}", number.real())
                            : text("{}{:+}i", number.real(), number.imag());
}

}  // namespace

void Reference::Vector::clear(int64_t size, bool is_complex) {
  parts[0].assign(size, 0);
  parts[1].assign(is_complex ? size : 0, 0);
}

Reference::Factor Reference::factor(Role role) const {
  if (!plan_->has_memory(role)) return {transposed(a_.matrix()), Structure::general};
  return {(role == kA ? a_ : role == kB ? b_ : c_).matrix(), plan_->structure_of(role)};
}

void Reference::add_product(const Factor& factor, int64_t batch, const Vector& x, Vector& y,
                            int64_t at) const {
  const DType& dtype = *plan_->dtype;
  if (factor.matrix.span == 0) return;
  const bool upper = plan_->product.upper;
  for (int part = 0; part < (is_complex_ ? 2 : 1); ++part) {
    Matrix matrix = factor.matrix;
    matrix.data += batch * matrix.batch_stride * dtype.size + part * dtype.size / 2;
    const bool is_skew = part == 1 && factor.structure == Structure::hermitian;
    for (int x_part = 0; x_part < 2 && !x.parts[x_part].empty(); ++x_part) {
      const bool is_negative = part == 1 && matrix.conjugated != (x_part == 1);
      const double sign = is_negative ? -1 : 1;
      const double* from = x.parts[x_part].data();
      double* to = y.parts[part ^ x_part].data() + at;
      if (factor.structure == Structure::general) {
        add_matrix_vector(dtype, matrix, {}, sign, from, to);
        continue;
      }
      add_matrix_vector(dtype, matrix, Band::triangle(upper, !is_skew), sign, from, to);
      add_matrix_vector(dtype, transposed(matrix), Band::triangle(!upper, false),
                        is_skew ? -sign : sign, from, to);
    }
  }
}

void Reference::apply_result(Vector& y) const {
  const Product& product = plan_->product;
  y.clear(product.batches * product.m, is_complex_);
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    add_product(factor(kC), batch, weights_, y, batch * product.m);
  }
}

void Reference::expect(const Plan& plan) {
  const Product& product = plan.product;
  plan_ = &plan;
  is_complex_ = plan.dtype->encoding == Encoding::complex;
  for (auto& weights = weights_.parts[0]; int64_t(weights.size()) < product.n;) {
    weights.push_back(double(Random(weights.size()).between(1, kHeaviestWeight)));
  }
  const int64_t rows = product.batches * product.m;
  expected_.clear(rows, is_complex_);
  for (int64_t batch = 0; batch < product.batches && product.alpha[0] != 0; ++batch) {
    inner_.clear(product.k, is_complex_);
    add_product(right(), batch, weights_, inner_, 0);
    add_product(left(), batch, inner_, expected_, batch * product.m);
  }
  if (product.beta[0] == 0) {
    actual_.clear(rows, is_complex_);
  } else {
    apply_result(actual_);
  }
  const Number alpha = scalar_of(product.alpha);
  const Number beta = scalar_of(product.beta);
  auto& [real, imaginary] = expected_.parts;
  for (int64_t row = 0; row < rows; ++row) {
    const Number value =
        alpha * Number(real[row], is_complex_ ? imaginary[row] : 0) +
        beta * Number(actual_.parts[0][row], is_complex_ ? actual_.parts[1][row] : 0);
    real[row] = value.real();
    if (is_complex_) imaginary[row] = value.imag();
  }
}

std::optional<std::string> Reference::difference() {
  apply_result(actual_);
  for (size_t part = 0; part < 2; ++part) {
    const auto& actual = actual_.parts[part];
    const auto wrong = std::ranges::mismatch(actual, expected_.parts[part]).in1;
    if (wrong == actual.end()) continue;
    const int64_t at = wrong - actual.begin();
    return describe_row(at / plan_->product.m, at % plan_->product.m);
  }
  return std::nullopt;
}

// The slow way, element by element.
std::string Reference::describe_row(int64_t batch, int64_t row) {
  const Product& product = plan_->product;
  const auto element = [&](const Factor& factor, int64_t i, int64_t j) {
    const Matrix& matrix = factor.matrix;
    const bool is_mirrored =
        factor.structure != Structure::general && !Band::triangle(product.upper).holds(i, j);
    if (is_mirrored) std::swap(i, j);
    const int64_t at =
        batch * matrix.batch_stride + i * matrix.row_stride + j * matrix.column_stride;
    const Number value = decode(*plan_->dtype, matrix.data + at * plan_->dtype->size);
    const bool is_hermitian = factor.structure == Structure::hermitian;
    if (is_hermitian && i == j) return Number(value.real());
    return matrix.conjugated || (is_hermitian && is_mirrored) ? std::conj(value) : value;
  };
  std::vector<Number> actual(product.n);
  for (int64_t j = 0; j < product.n; ++j) actual[j] = element(factor(kC), row, j);
  c_.fill();
  const auto [first, second] = std::pair(left(), right());
  for (int64_t j = 0; j < product.n; ++j) {
    Number expected = 0;
    for (int64_t k = 0; k < product.k && product.alpha[0] != 0; ++k) {
      expected += scalar_of(product.alpha) * element(first, row, k) * element(second, k, j);
    }
    if (product.beta[0] != 0) expected += scalar_of(product.beta) * element(factor(kC), row, j);
    if (actual[j] == expected) continue;
    const std::string index = product.c.is_vector   ? text("[{}]", row)
                              : product.batches > 1 ? text("[{}, {}, {}]", batch, row, j)
                                                    : text("[{}, {}]", row, j);
    return text("{}{} is {}, not {}", plan_->name_of(kC), index, spelled(actual[j]),
                spelled(expected));
  }
  // Another thread of the library may still have been writing.
  return text("row {} changed after the call returned", row);
}

}  // namespace tensorsan::gemm
