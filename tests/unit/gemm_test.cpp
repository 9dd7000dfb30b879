#include <gtest/gtest.h>

#include <set>

#include "core/program/printer.hpp"
#include "core/values/values.hpp"
#include "tests/unit/programs.hpp"
#include "worker/gemm/cases.hpp"
#include "worker/gemm/trial.hpp"

namespace tensorsan::gemm {
namespace {

// Element by element, with nothing in common with the checker's way.
class NaiveBackend : public Backend {
 public:
  explicit NaiveBackend(bool is_blas) {
    info.name = "naive";
    conventions.any_strides = !is_blas;
    conventions.skips_factors_if_alpha_is_zero = is_blas;
    for (const Routine& routine : kRoutines) {
      if (routine.is_blas == is_blas) info.abilities.emplace(routine.name);
    }
    for (const auto name : std::span(kProductDTypes).first(is_blas ? 4 : kProductDTypes.size())) {
      info.dtypes.push_back(find_dtype(name));
    }
  }

  std::string multiply(const Product& product) override {
    const DType& dtype = *find_dtype(product.dtype);
    const std::string_view routine = product.routine;
    const bool is_hermitian = routine.starts_with("he");
    const bool is_mirrored = is_hermitian || routine.starts_with("sym");
    const auto is_stored = [&](int64_t i, int64_t j) { return product.upper ? i <= j : i >= j; };
    const auto at = [&](const Matrix& of, int64_t batch, int64_t i, int64_t j) {
      return of.data +
             (batch * of.batch_stride + i * of.row_stride + j * of.column_stride) * dtype.size;
    };
    const auto value = [&](const Matrix& of, int64_t batch, int64_t i, int64_t j) {
      const bool has_structure = is_mirrored && &of == &product.a;
      const bool turns = has_structure && !is_stored(i, j);
      const Number read = decode(dtype, turns ? at(of, batch, j, i) : at(of, batch, i, j));
      if (has_structure && is_hermitian && i == j) return Number(read.real());
      return of.conjugated || (turns && is_hermitian) ? std::conj(read) : read;
    };
    const Matrix& left = product.a_on_right ? product.b : product.a;
    const Matrix& right = product.a_on_right ? product.a : product.b;
    const Number alpha(product.alpha[0], product.alpha[1]);
    const Number beta(product.beta[0], product.beta[1]);
    for (int64_t index = 0; index < product.batches * product.m * product.n; ++index) {
      const int64_t batch = index / (product.m * product.n), i = index / product.n % product.m,
                    j = index % product.n;
      if (routine == "syrk" && !is_stored(i, j)) continue;
      Number sum = beta == 0.0 ? 0 : beta * value(product.c, batch, i, j);
      for (int64_t k = 0; k < product.k && alpha != 0.0; ++k) {
        sum += alpha * value(left, batch, i, k) * value(right, batch, k, j);
      }
      if (std::exchange(errs_once, false)) sum += 1;
      encode(dtype, sum, at(product.c, batch, i, j));
    }
    return {};
  }

  bool errs_once = false;
};

Step small_case(const Backend& backend, Random& random) {
  Step step = random_case(backend.info, random);
  step.set("m", step.number("m") % 6)
      .set("n", step.number("n") % 6)
      .set("k", step.number("k") % 40);
  return step.set("batch", step.number("batch") % 4);
}

TEST(Gemm, AcceptsEveryRightProductAndNoWrongOne) {
  Trial trial;
  Random random(5);
  std::set<std::string_view> caught;
  for (const bool is_blas : {true, false}) {
    NaiveBackend backend(is_blas);
    for (int i = 0; i < 1500; ++i) {
      const Step step = small_case(backend, random);
      auto plan = plan_for(step, backend.conventions);
      if (!plan) continue;
      const Verdict right = trial.run(backend, *plan);
      ASSERT_FALSE(right.objection) << to_text(step) << ": " << right.objection->title.data();
      if (plan->product.c.span == 0 || !right.refusal.empty()) continue;
      backend.errs_once = true;
      const Verdict wrong = trial.run(backend, *plan);
      ASSERT_TRUE(wrong.objection) << to_text(step);
      ASSERT_NE(std::string(wrong.objection->title.data()).find(", not "), std::string::npos)
          << to_text(step);
      caught.insert(plan->routine->name);
    }
  }
  EXPECT_EQ(caught.size(), kRoutines.size());
}

TEST(Gemm, GivesBlasOnlyArgumentsThatItAllows) {
  NaiveBackend backend(true);
  backend.conventions.longest_stride = INT32_MAX;
  Random random(6);
  for (int i = 0; i < 20000; ++i) {
    const Step step = random_case(backend.info, random);
    const auto plan = plan_for(step, backend.conventions);
    for (const Role role : {kA, kB, kC}) {
      if (!plan || !plan->has_memory(role)) continue;
      const Matrix& matrix = plan->matrix(role);
      const bool by_rows = plan->product.row_major != matrix.transposed;
      if (matrix.is_vector) {
        ASSERT_LE(std::abs(matrix.leading) * matrix.rows * matrix.columns, INT32_MAX)
            << to_text(step);
        ASSERT_TRUE(matrix.leading != 0 || plan->routine->name == "dot") << to_text(step);
      } else {
        ASSERT_GE(matrix.leading, std::max<int64_t>(by_rows ? matrix.columns : matrix.rows, 1))
            << to_text(step);
        ASSERT_LE(matrix.leading, INT32_MAX) << to_text(step);
      }
    }
  }
}

TEST(Gemm, MutatedCasesSurviveTheTextFormat) {
  const NaiveBackend backend(false);
  Random random(7);
  Program program = program_of("blas /a b/libx.so\nkernels Haswell\nmultiply naive\n");
  int64_t longest = 0;
  for (int i = 0; i < 3000; ++i) {
    mutate_case(program.steps[0], backend.info, random);
    if (i % 3 == 0) cross_cases(program.steps[0], random_case(backend.info, random), random);
    ASSERT_EQ(parse_program(to_text(program)), program) << to_text(program);
    longest = std::max(longest, program.steps[0].number("k"));
  }
  EXPECT_GT(longest, 1000);
}

}  // namespace
}  // namespace tensorsan::gemm
