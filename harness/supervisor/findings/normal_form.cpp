#include "supervisor/findings/normal_form.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/gemm/routines.hpp"
#include "core/program/minimizer.hpp"
#include "core/program/printer.hpp"
#include "core/program/product_operation.hpp"
#include "core/program/repair.hpp"
#include "core/support/strings.hpp"
#include "core/values/step_details.hpp"
#include "supervisor/findings/cause.hpp"

namespace tensorsan {
namespace {

// Remainders repeat with a vector's or a tile's length, and this is a multiple of the usual ones.
constexpr int64_t kLongestPeriod = 16;

bool is_source(const Step& step) { return step.is(Op::create) || step.is(Op::forge); }

Program reshaped(Program program, size_t index, Shape shape) {
  Step& step = program.steps[index];
  if (shape.size() != step.strides.size()) step.strides.clear();
  step.shape = std::move(shape);
  return program;
}

// The step that made the memory of step `index`'s result.
size_t source_of(const Program& program, size_t index) {
  while (!program.steps[index].operands.empty()) {
    const int operand = program.steps[index].operands[0];
    index = std::ranges::find(program.steps, operand, &Step::result) - program.steps.begin();
  }
  return index;
}

bool fails_alike_by_other_route(const FailingProgram& rewritten, const FailingProgram& original) {
  Failure failure = rewritten.failure;
  if (failure.signature.libraries() != original.failure.signature.libraries()) return false;
  failure.signature.sites = original.failure.signature.sites;
  std::erase_if(failure.signature.traits,
                [](const auto& word) { return word.starts_with("via-"); });
  return is_same_failure(failure, original.failure);
}

// Each rewrite either takes a condition away, or gives it in its usual form.
class Normalizer {
 public:
  Normalizer(FailingProgram& failing, const RunProgram& run) : best_(failing), run_(run) {}

  void run() {
    // Most programs fail long before their end, and a failing try costs far more than a passing
    // one.
    if (size_t(best_.failure.step) < best_.program.steps.size() && !best_.program.is_threaded()) {
      Program prefix = best_.program;
      prefix.steps.erase(prefix.steps.begin() + best_.failure.step + 1, prefix.steps.end());
      adopt(std::move(prefix));
    }
    do {
      best_.program =
          minimize(best_.program, [&](const Program& program) { return fails(program); });
    } while (rewrite_one_step());
  }

 private:
  using IsSame = bool (*)(const FailingProgram& rewritten, const FailingProgram& original);

  bool fails(const Program& program) {
    const Result result = run_(program);
    if (!result.failure || !is_same_failure(*result.failure, best_.failure)) return false;
    best_.failure = *result.failure;
    return true;
  }

  // No rewrite is tried twice, which makes the search end.
  bool is_untried(const Program& program) { return tried_.insert(to_text(program)).second; }

  bool adopt(Program program) {
    program = repaired(std::move(program));
    if (program == best_.program || !is_untried(program) || !fails(program)) return false;
    best_.program = std::move(program);
    return true;
  }

  // For a rewrite that may change the check or the traits of the failure.
  bool adopt_if(const Program& program, IsSame is_same) {
    if (program == best_.program || !is_untried(program)) return false;
    const Result result = run_(program);
    if (!result.failure || !is_same({program, *result.failure}, best_)) return false;
    best_ = {program, *result.failure};
    return true;
  }

  bool rewrite_one_step() {
    for (size_t i = 0; i < best_.program.steps.size(); ++i) {
      const Step& step = best_.program.steps[i];
      const bool has_changed = step.is(Op::multiply)
                                   ? use_column_order(i) || use_only_cblas(i) || move_to_guard(i) ||
                                         use_least_remainders(i)
                               : is_source(step) ? simplify_shape(i) || widen_to_float32(i)
                                                 : create_directly(i) || use_plain_stride(i) ||
                                                       create_in_importer(i) || use_first_route(i);
      if (has_changed) return true;
    }
    return false;
  }

  bool simplify_shape(size_t index) {
    const Shape shape = best_.program.steps[index].shape;
    const auto adopt_shape = [&](Shape simpler) {
      return adopt(reshaped(best_.program, index, std::move(simpler)));
    };
    const auto is_odd = [](int64_t extent) { return extent < 0 || extent > kMaxElements; };
    const int64_t count = element_count(shape);
    if (std::ranges::any_of(shape, is_odd) || count > kMaxElements) return false;
    if (count == 0) {
      Shape filled = shape;
      std::ranges::replace(filled, 0, 1);
      return element_count(filled) <= kMaxElements && adopt_shape(filled);
    }
    if (shape.size() > 1) return adopt_shape(Shape(shape.size(), 1)) || adopt_shape({count});
    // Halving finds the least size that fails only if all larger ones fail too. A bug of one exact
    // size is left alone, since a smaller size that fails is then another bug.
    if (count <= 2 || !fails_when_larger(best_, index, run_)) return false;
    for (int64_t smaller = 2; smaller < std::min(count, kLongestPeriod + 1); ++smaller) {
      if (adopt_shape({smaller})) return true;
    }
    return false;
  }

  // A bug that needs many bytes shows first in a wide type, and then seems to need that type.
  bool widen_to_float32(size_t index) {
    const Step& step = best_.program.steps[index];
    if (!step.is(Op::create) || step.shape.size() != 1 || step.shape[0] <= kLongestPeriod)
      return false;
    const int64_t count = step.shape[0] * step.dtype().size / int64_t{sizeof(float)};
    if (count <= step.shape[0] || count > kMaxElements) return false;
    Program program = reshaped(best_.program, index, {count});
    program.steps[index].set("dtype", "float32");
    return adopt(std::move(program));
  }

  // Makes a view's result at once, with the shape and type that the view gave it.
  bool create_directly(size_t index) {
    Program program = best_.program;
    Step& step = program.steps[index];
    const auto type = step.is(Op::view) ? result_type(program, step) : std::nullopt;
    if (!type || element_count(type->shape) > kMaxElements || type->shape.size() > kMaxRank)
      return false;
    const size_t source = source_of(program, index);
    if (program.steps[source].is(Op::forge)) return false;
    // Leaving the view out keeps the runtimes that the tensor passed through.
    program.steps[source].shape = type->shape;
    program.steps[source].set("dtype", type->dtype->name);
    const Step view = step;
    program.steps.erase(program.steps.begin() + index);
    for (Step& other : program.steps)
      std::ranges::replace(other.operands, view.result, view.operands[0]);
    return adopt(std::move(program));
  }

  // Reversing or broadcasting also makes a tensor strided, which may be all that the bug needs.
  bool use_plain_stride(size_t index) {
    const std::set<std::string>& traits = best_.failure.signature.traits;
    if (!best_.program.steps[index].is(Op::view) || !traits.contains("strided")) return false;
    Program program = reshaped(best_.program, source_of(best_.program, index), {3});
    Step& view = program.steps[index];
    view.operation = find_operation("slice");
    view.arguments = Step(*view.operation).set("step", 2).arguments;
    return adopt_if(program, [](const FailingProgram& rewritten, const FailingProgram& original) {
      const Cause cause = plain_cause(rewritten.failure, rewritten.program);
      return cause.conditions.contains("strided") &&
             explains(cause, plain_cause(original.failure, original.program));
    });
  }

  // A view that outlives its parent's memory does so however the library made the parent. The
  // minimiser tries only the imported type, which the library's constructor may lack.
  bool create_in_importer(size_t index) {
    const Step& step = best_.program.steps[index];
    const auto type = step.is(Op::share) ? result_type(best_.program, step) : std::nullopt;
    const auto views_it = [&](const Step& other) {
      return other.is(Op::view) && contains(other.operands, step.result);
    };
    if (!type || step.runtime == "native" || best_.failure.signature.check != "dangling-view" ||
        type->shape.size() > kMaxRank || count_if_filled(type->shape) > kMaxElements ||
        std::ranges::none_of(best_.program.steps, views_it)) {
      return false;
    }
    Program program = best_.program;
    Step& created = program.steps[index] = Step(Op::create);
    created.result = step.result;
    created.runtime = step.runtime;
    created.shape = type->shape;
    return std::ranges::any_of(words_of("float32 float64 int32 int64 uint8"), [&](auto dtype) {
      created.set("dtype", dtype);
      return adopt_if(program, fails_alike_by_other_route);
    });
  }

  // The routes of one protocol mostly lead to the same code. And an array that does not own its
  // memory leaves a dangling view by whichever protocol it is exported.
  bool use_first_route(size_t index) {
    const Step& step = best_.program.steps[index];
    if (!step.is(Op::share)) return false;
    const Route& used = route_of(step.get<Via>());
    const bool is_ownerless = step.runtime == "native" && used.protocol == "array_interface" &&
                              best_.failure.signature.check == "dangling-view";
    for (const Route& route : all_routes()) {
      if (route.via == used.via || (used.protocol != "arrow" && used.protocol != "array_interface"))
        break;
      if (route.protocol.empty() || (route.protocol != used.protocol && !is_ownerless)) continue;
      Program program = best_.program;
      program.steps[index].set(route.via);
      if (adopt_if(program, fails_alike_by_other_route)) return true;
    }
    return false;
  }

  // A row-major product is the column-major product of B and A, and libraries run it as that.
  bool use_column_order(size_t index) {
    using namespace product;
    Program program = best_.program;
    std::vector<int64_t>& arguments = program.steps[index].arguments;
    if (arguments[kOrder] == 0 || gemm::kRoutines[arguments[kRoutine]].name != "gemm") return false;
    arguments[kOrder] = 0;
    std::swap(arguments[kM], arguments[kN]);
    const auto a = arguments.begin() + kTrans;
    std::swap_ranges(a, a + kPerOperand, a + kPerOperand);
    return adopt_if(program, [](const FailingProgram& rewritten, const FailingProgram& original) {
      const Failure& failure = rewritten.failure;
      return failure.signature.check == original.failure.signature.check &&
             failure.signature.traits.size() == original.failure.signature.traits.size() &&
             fault_location(failure) == fault_location(original.failure);
    });
  }

  // Halving stops at a length that fails for its remainder, although a shorter one has that too.
  bool use_least_remainders(size_t index) {
    using namespace product;
    for (const int at : std::array<int, 4>{kM, kN, kK, of_operand(kOffset, 2)}) {
      Program program = best_.program;
      int64_t& value = program.steps[index].arguments[at];
      const int64_t old = value;
      for (int64_t period = 2; period < old && period <= 4 * kLongestPeriod; period *= 2) {
        for (value = old % period; value < std::min(old, 2 * period); value += period) {
          if (value > 0 && adopt(program)) return true;
        }
      }
    }
    return false;
  }

  // Row order needs CBLAS, which may be all that the bug needs.
  bool use_only_cblas(size_t index) {
    Program program = best_.program;
    Step& step = program.steps[index];
    if (step.runtime != "blas" || step.arguments[product::kOrder] == 0) return false;
    step.set("order", "column").set("api", "cblas");
    return adopt(std::move(program));
  }

  // A write that only spoilt a canary has no instruction, and would seem another bug than the same
  // write at a guard page.
  bool move_to_guard(size_t index) {
    using namespace product;
    const auto& traits = best_.failure.signature.traits;
    if (best_.failure.kind != Kind::out_of_bounds || !best_.failure.places.empty()) return false;
    Program program = best_.program;
    std::vector<int64_t>& arguments = program.steps[index].arguments;
    arguments[kGuard] = traits.contains("before-c") ? 1 : 0;
    arguments[of_operand(kOffset, 2)] = 0;
    return adopt_if(program, [](const FailingProgram& rewritten, const FailingProgram& original) {
      return rewritten.failure.signature.traits == original.failure.signature.traits &&
             rewritten.failure.kind == original.failure.kind;
    });
  }

  FailingProgram& best_;
  const RunProgram& run_;
  std::unordered_set<std::string> tried_;
};

}  // namespace

void normalize(FailingProgram& failing, const RunProgram& run) { Normalizer(failing, run).run(); }

bool fails_when_larger(const FailingProgram& failing, size_t index, const RunProgram& run) {
  const Shape& shape = failing.program.steps[index].shape;
  const size_t axis = std::ranges::max_element(shape) - shape.begin();
  for (const int64_t extent : {2 * shape[axis], shape[axis] + kLongestPeriod}) {
    Shape larger = shape;
    larger[axis] = extent;
    if (element_count(larger) > kMaxElements) return true;
    const Result result = run(reshaped(failing.program, index, larger));
    if (result.failure && is_same_failure(*result.failure, failing.failure)) return true;
  }
  return false;
}

}  // namespace tensorsan
