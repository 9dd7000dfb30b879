#include "core/gemm/plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace tensorsan::gemm {
namespace {

using namespace product;

constexpr int64_t kMostOperandBytes = int64_t{1} << 27;
constexpr double kMostMultiplications = 1 << 30;
constexpr int64_t kHugeBytes = 1 << 30;
// In the order of the step's words.
constexpr int kAlphas[][2] = {{1, 0}, {0, 0}, {-1, 0}, {2, 0}, {1, 1}};
constexpr int kBetas[][2] = {{0, 0}, {1, 0}, {-1, 0}, {2, 0}, {1, 1}};
enum Trans { kPlain, kTransposed, kConjugated };
enum BatchAxis { kOuter, kMiddle, kInner, kShared };

const DType* dtype_at(int64_t position) {
  static const auto dtypes = [] {
    std::array<const DType*, kProductDTypes.size()> found{};
    std::ranges::transform(kProductDTypes, found.begin(),
                           [](std::string_view name) { return find_dtype(name); });
    return found;
  }();
  return dtypes[position];
}

class Planner {
 public:
  Planner(const Step& step, const Conventions& conventions)
      : arguments_(step.arguments), conventions_(conventions) {}

  std::optional<Plan> plan() {
    plan_.routine = &kRoutines[arguments_[kRoutine]];
    plan_.dtype = dtype_at(arguments_[kDType]);
    plan_.name = routine_name();
    plan_.guards_before = arguments_[kGuard] != 0;
    plan_.calls = int(arguments_[kCalls]);
    plan_.fill = int(arguments_[kFill]);
    choose_sizes();
    choose_scalars();
    const Product& product = plan_.product;
    const auto [m, n, k] = std::tuple(product.m, product.n, product.k);
    if (double(m) * double(n) * double(k) * double(product.batches) > kMostMultiplications) {
      return std::nullopt;
    }
    const Form form = plan_.routine->form;
    const bool has_vectors = form == Form::vector || form == Form::dot;
    const bool right = product.a_on_right;
    const bool fits = lay_out(kA, right ? k : m, right ? n : k, form == Form::dot) &&
                      lay_out(kB, right ? m : k, right ? k : n, has_vectors) &&
                      lay_out(kC, m, n, has_vectors);
    if (!fits) return std::nullopt;
    if (form == Form::own_square) {
      Matrix& b = plan_.product.b = product.a;
      std::swap(b.rows, b.columns);
      std::swap(b.row_stride, b.column_stride);
    }
    return plan_;
  }

 private:
  bool is_complex() const { return plan_.dtype->encoding == Encoding::complex; }
  int64_t of(Role role, Argument argument) const { return arguments_[of_operand(argument, role)]; }

  std::string routine_name() const {
    const std::string_view name = plan_.routine->name;
    const std::string_view letters = plan_.routine->is_blas ? "sdcz" : "";
    const auto renamed = conventions_.names.find(name);
    if (renamed != conventions_.names.end()) return renamed->second;
    return std::string(letters.substr(std::min<size_t>(arguments_[kDType], letters.size()), 1))
        .append(name);
  }

  void choose_sizes() {
    const Routine& routine = *plan_.routine;
    Product& product = plan_.product;
    // Both tables hold literals, which end in a null.
    product.routine = std::to_address(routine.name.begin());
    product.dtype = std::to_address(plan_.dtype->name.begin());
    product.element_size = plan_.dtype->size;
    product.row_major = arguments_[kOrder] != 0 && conventions_.row_major;
    product.prefers_cblas = product.row_major || arguments_[kApi] != 0;
    product.upper = arguments_[kTriangle] == 0;
    product.threads = int(arguments_[kThreads]);
    product.batches = routine.is_batched ? arguments_[kBatch] : 1;
    product.m = routine.form == Form::dot ? 1 : arguments_[kM];
    product.n = routine.form == Form::matrices     ? arguments_[kN]
                : routine.form == Form::own_square ? product.m
                                                   : 1;
    product.k = arguments_[kK];
    if (plan_.structure_of(kA) != Structure::general) {
      product.a_on_right = routine.form == Form::matrices && arguments_[kSide] != 0;
      product.k = product.a_on_right ? product.n : product.m;
    }
  }

  void choose_scalars() {
    Product& product = plan_.product;
    const bool scales = plan_.routine->scales;
    // BLAS returns at once from a gemv with no terms, where others would still scale y.
    const bool is_open = plan_.routine->name == "gemv" && product.k == 0;
    std::copy_n(kAlphas[scales ? arguments_[kAlpha] : 0], is_complex() ? 2 : 1, product.alpha);
    std::copy_n(kBetas[is_open  ? 1
                       : scales ? arguments_[kBeta]
                                : 0],
                is_complex() ? 2 : 1, product.beta);
    plan_.factors_are_unread = conventions_.skips_factors_if_alpha_is_zero && product.alpha[0] == 0;
  }

  // Whether several elements may share one address.
  bool may_overlap(Role role) const {
    const bool is_allowed = conventions_.any_strides || plan_.routine->form == Form::dot;
    return is_allowed && role != kC && !is_narrow(*plan_.dtype);
  }

  int64_t increment_of(Role role, int64_t length) const {
    // BLAS counts along a vector in its own integers, so the whole vector must be within them.
    const int64_t longest = conventions_.longest_stride / (length + 1);
    const int64_t increment = std::clamp(of(role, kInc), -longest, longest);
    if (increment == 0) return may_overlap(role) ? 0 : 1;
    return conventions_.negative_strides ? increment : std::abs(increment);
  }

  bool lay_out(Role role, int64_t rows, int64_t columns, bool is_vector) {
    if (!plan_.has_memory(role)) return true;
    const Routine& routine = *plan_.routine;
    Matrix& matrix = plan_.matrix(role);
    matrix.rows = rows;
    matrix.columns = columns;
    matrix.is_vector = is_vector;
    matrix.batches = plan_.product.batches;
    if (role != kC && routine.is_batched && of(role, kBatchAxis) == kShared) {
      matrix.batches = std::min<int64_t>(matrix.batches, 1);
    }
    if (element_count({rows, columns, matrix.batches}) > kMostOperandBytes / plan_.dtype->size) {
      return false;
    }
    // Of the routines with a structure, only syrk can take its factor transposed.
    const bool is_plain = routine.structure == Structure::general;
    const bool may_turn =
        conventions_.any_strides || (role != kC && (is_plain || routine.form == Form::own_square));
    matrix.transposed = may_turn && !is_vector && of(role, kTrans) != kPlain;
    matrix.conjugated = conventions_.conjugates && is_plain && of(role, kTrans) == kConjugated &&
                        role != kC && (conventions_.any_strides || role == kA || !is_vector);
    if (is_vector) {
      matrix.leading = increment_of(role, rows * columns);
      (role == kA ? matrix.column_stride : matrix.row_stride) = matrix.leading;
    } else if (!choose_strides(role, matrix)) {
      return false;
    }
    const bool by_halves = is_complex() && conventions_.aligns_complex_as_real;
    plan_.offsets[role] = of(role, kOffset) * plan_.dtype->size / (by_halves ? 2 : 1);
    return measure_span(matrix);
  }

  bool choose_strides(Role role, Matrix& matrix) const {
    const bool by_rows = plan_.product.row_major != matrix.transposed;
    const int64_t fast_extent = std::max<int64_t>(by_rows ? matrix.columns : matrix.rows, 1);
    const int64_t slow_extent = std::max<int64_t>(by_rows ? matrix.rows : matrix.columns, 1);
    int64_t& fast = by_rows ? matrix.column_stride : matrix.row_stride;
    int64_t& slow = by_rows ? matrix.row_stride : matrix.column_stride;
    const int64_t pad = may_overlap(role) ? of(role, kPad) : std::max<int64_t>(of(role, kPad), 0);
    if (!conventions_.any_strides) {
      fast = 1;
      slow = matrix.leading = std::min(fast_extent + pad, conventions_.longest_stride);
      return true;
    }
    using Axis = std::pair<int64_t*, int64_t>;
    std::array axes = {Axis{&fast, fast_extent}, Axis{&slow, slow_extent},
                       Axis{&matrix.batch_stride, std::max<int64_t>(matrix.batches, 1)}};
    const int64_t place = plan_.routine->is_batched ? of(role, kBatchAxis) : int64_t{kOuter};
    if (place == kMiddle || place == kInner) {
      std::rotate(axes.begin() + (place == kMiddle ? 1 : 0), axes.begin() + 2, axes.end());
    }
    *axes[0].first = increment_of(role, axes[0].second);
    *axes[1].first = std::max<int64_t>(std::abs(*axes[0].first) * axes[0].second + pad, 0);
    if (*axes[1].first > kWidestOperand) return false;
    *axes[2].first = *axes[1].first * axes[1].second;
    if (*axes[2].first > kWidestOperand) return false;
    if (conventions_.negative_strides && of(role, kFlip) != 0) slow = -slow;
    if (matrix.batches < plan_.product.batches) matrix.batch_stride = 0;
    return true;
  }

  bool measure_span(Matrix& matrix) const {
    if (matrix.rows == 0 || matrix.columns == 0 || matrix.batches == 0) return true;
    matrix.span = 1;
    for (const int64_t reach :
         {matrix.row_stride * (matrix.rows - 1), matrix.column_stride * (matrix.columns - 1),
          matrix.batch_stride * (matrix.batches - 1)}) {
      matrix.lowest += std::min<int64_t>(reach, 0);
      matrix.span += std::abs(reach);
    }
    return matrix.span <= kWidestOperand / plan_.dtype->size;
  }

  const std::vector<int64_t>& arguments_;
  const Conventions& conventions_;
  Plan plan_{};
};

}  // namespace

Matrix& Plan::matrix(Role role) {
  return role == kA ? product.a : role == kB ? product.b : product.c;
}

const Matrix& Plan::matrix(Role role) const { return const_cast<Plan*>(this)->matrix(role); }

Structure Plan::structure_of(Role role) const {
  return role == (routine->form == Form::own_square ? kC : kA) ? routine->structure
                                                               : Structure::general;
}

std::string_view Plan::name_of(Role role) const {
  using Names = std::array<std::string_view, 3>;
  if (routine->form == Form::dot) return Names{"x", "y", "result"}[role];
  return (routine->form == Form::vector ? Names{"A", "x", "y"} : Names{"A", "B", "C"})[role];
}

std::vector<std::string_view> Plan::traits() const {
  std::vector<std::string_view> found;
  const auto add_if = [&](bool holds, std::string_view trait) {
    if (holds) found.push_back(trait);
  };
  const auto any = [&](auto holds) {
    return holds(product.a) || holds(product.b) || holds(product.c);
  };
  add_if(!routine->is_blas && dtype->name != kProductDTypes[0], dtype->name);
  add_if(product.threads > 1, "multi-threaded");
  add_if(product.alpha[0] == 0, "alpha-zero");
  add_if(product.m == 0 || product.n == 0 || product.k == 0 || product.batches == 0, "empty");
  add_if(any([](const Matrix& one) {
           return one.row_stride < 0 || one.column_stride < 0 || one.batch_stride < 0;
         }),
         "negative-stride");
  add_if(any([&](const Matrix& one) {
           return std::max({std::abs(one.row_stride) * one.rows,
                            std::abs(one.column_stride) * one.columns, one.span}) >=
                  kHugeBytes / dtype->size;
         }),
         "huge-stride");
  add_if(!routine->is_blas && any([](const Matrix& one) { return one.conjugated; }) &&
             dtype->encoding == Encoding::complex,
         "lazy-conjugate");
  return found;
}

std::optional<Plan> plan_for(const Step& step, const Conventions& conventions) {
  return Planner(step, conventions).plan();
}

}  // namespace tensorsan::gemm
