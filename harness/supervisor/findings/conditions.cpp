#include "supervisor/findings/conditions.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/program/product_operation.hpp"
#include "core/program/quirk.hpp"
#include "core/program/repair.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "core/values/step_details.hpp"
#include "supervisor/findings/condition_words.hpp"

namespace tensorsan {
namespace {

using Conditions = std::set<std::string>;

// Each of these says more about a shape than its rank or size would, and may be given by several.
constexpr std::string_view kShapeTraits[] = {
    "strided", "negative-stride", "broadcast",     "high-rank", "extreme-rank",     "empty",
    "scalar",  "vector-lanes",    "many-elements", "huge",      "odd-unit-strides", "misaligned"};
// A bug that shows on this many kinds of refused import is taken to be in the path that they share.
constexpr int kRefusalsToGeneralize = 3;

size_t count_declined(const Result& result) {
  return std::ranges::count_if(result.step_results, &StepResult::was_declined);
}

class Experiments {
 public:
  Experiments(const FailingProgram& minimal, const RunProgram& run)
      : minimal_(minimal), run_(run) {}

  // A library that lacks float32, say, passes only because it does nothing. That shows no need.
  bool is_cured_by(const Program& changed) const {
    const Result result = run_(changed);
    if (result.failure) return !is_same_failure(*result.failure, minimal_.failure);
    const bool had_refusal = minimal_.failure.signature.traits.contains("refused");
    return count_declined(result) <= (had_refusal ? 1U : 0U);
  }

  bool fails_alike(const Program& changed) const {
    const Result result = run_(changed);
    return result.failure && is_same_failure(*result.failure, minimal_.failure);
  }

  void add_dtype(Conditions& conditions, size_t index) const {
    Program changed = minimal_.program;
    Step& step = changed.steps[index];
    const auto type = result_type(changed, step);
    if (!type || type->dtype == &all_dtypes().front()) return;
    if (step.is(Op::forge)) {
      const DLPackType plain = *all_dtypes().front().dlpack;
      step.set("code", plain.code).set("bits", plain.bits).set("lanes", plain.lanes);
    } else if (step.operation->find("dtype") >= 0 && step.number("dtype") != 0) {
      step.set("dtype", int64_t{0});
    } else {
      return;
    }
    if (is_cured_by(changed)) conditions.insert(dtype_condition(*type->dtype));
  }

  void add_shape(Conditions& conditions, size_t index) const {
    Program changed = minimal_.program;
    Step& step = changed.steps[index];
    if (!step.operands.empty() || !result_type(changed, step)) return;
    const Shape shape = step.shape;
    const int64_t count = element_count(shape);
    step.strides.clear();
    step.shape = {count};
    if (shape.size() != 1 && is_cured_by(changed)) conditions.insert(rank_condition(shape));
    step.shape = Shape(shape.size(), 1);
    if (count == 1 || !is_cured_by(changed)) return;
    const bool is_lower_bound = count > 1 && fails_when_larger(minimal_, index, run_);
    step.shape = Shape(shape.size(), shape[0] + 1);
    if (!is_lower_bound && has_equal_sides(shape) && fails_alike(changed)) {
      conditions.emplace(kEqualSidesCondition);
      return;
    }
    conditions.insert(is_lower_bound ? size_condition(shape) : shape_condition(shape));
  }

  // Most probes import a tensor, so a leak in every import shows in each of them.
  bool leaks_in_any_probe() const {
    constexpr int kPlainImports[] = {6, 17};
    Program changed = minimal_.program;
    const auto probe = std::ranges::find(changed.steps, Op::probe, &Step::op);
    if (!minimal_.failure.signature.is_drift() || probe == changed.steps.end()) return false;
    probe->set("rule", kPlainImports[probe->number("rule") == kPlainImports[0] ? 1 : 0]);
    return fails_alike(changed);
  }

  // Why an import was refused is no condition if other reasons do as well.
  std::optional<Cause> cause_on_any_refusal(const Cause& specific) const {
    const auto importer = std::ranges::find_if(minimal_.program.steps, [&](const Step& step) {
      return specific.sites.contains(step.runtime + ":import.dlpack");
    });
    if (importer == minimal_.program.steps.end()) return std::nullopt;
    Program program = minimal_.program;
    program.steps = {Step(Op::create), Step(Op::craft), Step(Op::share)};
    for (int i = 0; i < 3; ++i) {
      program.steps[i].result = i;
      if (i > 0) program.steps[i].operands = {i - 1};
    }
    program.steps[0].runtime = "native";
    program.steps[0].shape = {2};
    program.steps[2].runtime = importer->runtime;

    Conditions conditions = {"refused"};
    std::optional<Cause> general;
    int failures = 0;
    for (const Quirk& quirk : all_quirks()) {
      if (!quirk.unreadable) continue;
      program.steps[1].set("quirk", quirk.name);
      const Result result = run_(program);
      const Cause cause = result.failure ? plain_cause(*result.failure, program) : Cause();
      if (cause.conditions.contains("refused") && can_show_as(cause.symptom, specific.symptom)) {
        ++failures;
        general = cause;
      } else if (specific.conditions.contains(std::string(quirk.name))) {
        return std::nullopt;
      } else {
        conditions.insert(exception_condition(quirk.name));
      }
    }
    if (failures < kRefusalsToGeneralize) return std::nullopt;
    general->conditions = conditions;
    return general;
  }

 private:
  const FailingProgram& minimal_;
  const RunProgram& run_;
};

void add_product_conditions(Cause& cause, const Step& step) {
  const Conditions traits = cause.conditions;
  const bool has_kernel = !cause.instructions.empty();
  // The faulting kernel says more than the sizes that lead to it.
  if (traits.empty() && !has_kernel) cause.conditions = product_size_conditions(step);
  for (const std::string& option : unusual_options(step)) {
    const bool is_stride = option.starts_with("strided_");
    // Moving one operand off its guard page only lets the kernel get as far as another's.
    const bool moves_other_operand =
        option.starts_with("offset_") ||
        (is_stride && !traits.contains(text("past-{}", option.back())) &&
         !traits.contains(text("before-{}", option.back())));
    // With a trait, the other options mostly decide whether the damage can be seen.
    const bool matters =
        has_kernel ? traits.empty() || !moves_other_operand : traits.empty() || is_stride;
    if (matters) cause.conditions.insert(option);
  }
}

// Outside DLPack an importer takes the export first, and its refusals as a rule share one way out.
bool leaks_on_refusal(const Cause& cause, const Failure& failure) {
  const auto is_other_import = [](const std::string& site) {
    return site.find(":import.") != site.npos && !site.ends_with(".dlpack") &&
           !site.ends_with(".c-api");
  };
  return cause.conditions.contains("refused") && failure.kind == Kind::leak &&
         !cause.sites.empty() && std::ranges::all_of(cause.sites, is_other_import);
}

// The operations that every exchange has.
bool is_everyday(const Step& step) {
  return contains(std::array{Op::create, Op::forge, Op::share, Op::drop, Op::multiply}, step.op());
}

void reset_like(Step& step, const Step& trigger) {
  const std::vector<Parameter>& parameters = trigger.operation->parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const int own = step.operation->find(parameters[i].name);
    if (own < 0 || trigger.arguments[i] == parameters[i].fallback) continue;
    // These choose the routine, which is where the bug is and not what sets it off.
    if (step.is(Op::multiply) && own <= product::kDType) continue;
    step.arguments[own] = step.operation->parameters[own].fallback;
  }
  if (trigger.fail_allocation != 0) step.fail_allocation = 0;
  if (trigger.thread != Thread::main) {
    step.thread = Thread::main;
    step.switches.clear();
  }
  if (!trigger.operation->has_shape || !step.operation->has_shape) return;
  if (trigger.shape != Shape{1}) step.shape = {1};
  if (trigger.shape != Shape{1} || !trigger.strides.empty()) step.strides.clear();
}

}  // namespace

Cause needed_cause(const FailingProgram& minimal, const RunProgram& run) {
  const auto& [program, failure] = minimal;
  Cause cause = plain_cause(failure, program);
  if (is_unconditional(cause.symptom)) return cause;
  const Step* failed =
      size_t(failure.step) < program.steps.size() ? &program.steps[failure.step] : nullptr;
  if (failed != nullptr && failed->is(Op::multiply)) {
    add_product_conditions(cause, *failed);
    if (failure.step > 0) cause.conditions.emplace("after-another-product");
    return cause;
  }
  // With a trait, every kernel that meets such a tensor fails, and for the same reason.
  if (failed != nullptr && cause.conditions.empty()) cause.conditions = step_conditions(*failed);
  cause.conditions.merge(program_conditions(program, failure));
  const Experiments experiments(minimal, run);
  if (experiments.leaks_in_any_probe()) cause.conditions = failure.signature.traits;
  if (leaks_on_refusal(cause, failure)) {
    cause.conditions = {"refused"};
    return cause;
  }
  if (cause.conditions.contains("refused")) {
    if (auto general = experiments.cause_on_any_refusal(cause)) return *general;
  }
  const bool has_shape_trait = std::ranges::any_of(cause.conditions, [](const std::string& trait) {
    return contains(kShapeTraits, trait) || trait.starts_with(kInvalidPrefix);
  });
  for (size_t i = 0; i < program.steps.size(); ++i) {
    experiments.add_dtype(cause.conditions, i);
    if (!has_shape_trait) experiments.add_shape(cause.conditions, i);
  }
  return cause;
}

Program without_trigger(Program program, const Program& minimal) {
  for (const Step& trigger : minimal.steps) {
    if (is_everyday(trigger)) {
      for (Step& step : program.steps) reset_like(step, trigger);
      continue;
    }
    const auto is_alike = [&](const Step& step) {
      return step.operation == trigger.operation &&
             (!step.is(Op::craft) || step.arguments == trigger.arguments);
    };
    // The users of a removed step's result take its operand, so that the rest still runs.
    for (const Step& removed : program.steps) {
      if (!is_alike(removed) || removed.operands.empty() ||
          removed.operation->result != removed.operation->operands[0]) {
        continue;
      }
      for (Step& step : program.steps) {
        if (&step != &removed)
          std::ranges::replace(step.operands, removed.result, removed.operands[0]);
      }
    }
    std::erase_if(program.steps, is_alike);
  }
  return repaired(std::move(program));
}

}  // namespace tensorsan
