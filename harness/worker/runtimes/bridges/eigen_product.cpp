// The `eigen` GEMM back end. It is compiled with the sanitizer and with coverage.
#include <Eigen/Core>
#include <complex>
#include <string_view>

#include "product.hpp"

namespace tensorsan {
namespace {

template <typename Scalar>
class Multiplier {
 public:
  explicit Multiplier(const Product& product) : product_(product) {}

  const char* run() {
    const std::string_view routine = product_.routine;
    if (Eigen::NumTraits<Scalar>::IsComplex && (routine == "symm" || routine == "symv")) {
      return "Eigen has no complex symmetric product";
    }
    if (routine == "dot") {
      vector(product_.c)[0] = vector(product_.a).cwiseProduct(vector(product_.b)).sum();
    } else if (routine == "gemv") {
      with_matrix(product_.a, [&](const auto& a) {
        scaled(vector(product_.c)).noalias() += alpha_ * a * vector(product_.b);
      });
    } else if (routine == "gemm") {
      with_matrix(product_.a, [&](const auto& a) {
        with_matrix(product_.b,
                    [&](const auto& b) { scaled(matrix(product_.c)).noalias() += alpha_ * a * b; });
      });
    } else if (product_.upper) {
      run_on_triangle<Eigen::Upper>(routine);
    } else {
      run_on_triangle<Eigen::Lower>(routine);
    }
    return nullptr;
  }

 private:
  static Scalar scalar_of(const int (&parts)[2]) {
    if constexpr (Eigen::NumTraits<Scalar>::IsComplex) {
      return Scalar(parts[0], parts[1]);
    } else {
      return Scalar(parts[0]);
    }
  }

  template <int kOrder = Eigen::ColMajor>
  static auto matrix(const Matrix& from) {
    using Plain = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
    return Eigen::Map<Plain, 0, Eigen::OuterStride<>>(reinterpret_cast<Scalar*>(from.data),
                                                      from.rows, from.columns, from.leading);
  }

  static auto vector(const Matrix& from) {
    return Eigen::Map<Eigen::Matrix<Scalar, Eigen::Dynamic, 1>, 0, Eigen::InnerStride<>>(
        reinterpret_cast<Scalar*>(from.data), from.rows * from.columns,
        Eigen::InnerStride<>(from.leading));
  }

  template <typename Use>
  static void with_matrix(const Matrix& from, Use use) {
    from.transposed ? use(matrix<Eigen::RowMajor>(from)) : use(matrix(from));
  }

  template <typename Result>
  Result scaled(Result result) const {
    if (beta_ == Scalar(0)) {
      result.setZero();
    } else {
      result *= beta_;
    }
    return result;
  }

  template <int kTriangle>
  void run_on_triangle(std::string_view routine) {
    if (routine == "syrk") {
      auto c = matrix(product_.c);
      return with_matrix(product_.a, [&](const auto& a) {
        scaled(c.template triangularView<kTriangle>()) += alpha_ * a * a.transpose();
      });
    }
    const auto stored = matrix(product_.a);
    const auto a = stored.template selfadjointView<kTriangle>();
    if (product_.b.is_vector) {
      scaled(vector(product_.c)).noalias() += a * (alpha_ * vector(product_.b));
    } else if (product_.a_on_right) {
      scaled(matrix(product_.c)).noalias() += (alpha_ * matrix(product_.b)) * a;
    } else {
      scaled(matrix(product_.c)).noalias() += a * (alpha_ * matrix(product_.b));
    }
  }

  const Product& product_;
  const Scalar alpha_ = scalar_of(product_.alpha);
  const Scalar beta_ = scalar_of(product_.beta);
};

}  // namespace
}  // namespace tensorsan

// One type for each build, so that they can be compiled side by side.
extern "C" [[gnu::visibility("default")]] const char* tensorsan_multiply(
    const tensorsan::Product* product) {
  return tensorsan::Multiplier<TENSORSAN_SCALAR>(*product).run();
}
