#include "core/program/minimizer.hpp"

#include <algorithm>
#include <string>
#include <unordered_set>

#include "core/program/descriptor.hpp"
#include "core/program/descriptor_edits.hpp"
#include "core/program/printer.hpp"
#include "core/program/repair.hpp"
#include "core/support/reduce.hpp"

namespace tensorsan {
namespace {

// The runtime that is trusted to be correct: with it in place, the blame is the other side's.
constexpr std::string_view kReferenceRuntime = "native";
constexpr int kAllocationsToTry = 256;
constexpr size_t kShortestRun = 4;

// Values simpler than `value`, simplest first. The default is simplest of all.
std::vector<int64_t> simpler_values(const Parameter& parameter, int64_t value) {
  if (value == parameter.fallback) return {};
  std::vector<int64_t> values = {parameter.fallback};
  if (!parameter.words.empty()) {
    for (int64_t earlier = 1; earlier < value; ++earlier) values.push_back(earlier);
    return values;
  }
  const int64_t goal = std::clamp<int64_t>(0, parameter.low, parameter.high);
  for (int64_t gap = value - goal; gap != 0; gap /= 2) values.push_back(value - gap);
  return values;
}

std::vector<Shape> simpler_shapes(const Shape& shape) {
  const Shape simplest = {1};
  if (shape == simplest) return {};
  std::vector<Shape> shapes = {simplest};
  if (shape.empty()) return shapes;
  if (shape != Shape{2}) shapes.push_back({2});
  if (shape.size() > 2) shapes.push_back({2, 2});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape.size() > 1) {
      shapes.push_back(shape);
      shapes.back().erase(shapes.back().begin() + axis);
    }
    for (int64_t gap = shape[axis] - 1; gap > 0; gap /= 2) {
      shapes.push_back(shape);
      shapes.back()[axis] -= gap;
    }
  }
  return shapes;
}

std::vector<Step> simpler_steps(const Step& step) {
  std::vector<Step> steps;
  const auto variant = [&]() -> Step& { return steps.emplace_back(step); };
  if (step.collect_at != 0) variant().collect_at = 0;
  if (step.fail_allocation != 0) variant().fail_allocation = 0;
  if (step.fail_allocation == kEveryAllocation) {
    for (int nth = 1; nth <= kAllocationsToTry; ++nth) variant().fail_allocation = nth;
  }
  if (step.thread != Thread::main) variant().thread = Thread::main;
  if (step.switches.size() > 1) variant().switches.clear();
  for (size_t i = 0; i < step.switches.size(); ++i) {
    auto& switches = variant().switches;
    switches.erase(switches.begin() + i);
  }
  if (step.operation->names_runtime && step.runtime != kReferenceRuntime) {
    variant().runtime = kReferenceRuntime;
    if (const int via = step.operation->find("via"); via >= 0 && step.arguments[via] != 0) {
      Step& direct = variant();
      direct.runtime = kReferenceRuntime;
      direct.arguments[via] = 0;
    }
  }
  if (step.operation->has_strides) {
    // Defaults first: each success shortens the longer search that follows.
    for (size_t i = 0; i < step.arguments.size(); ++i) {
      variant().arguments[i] = step.operation->parameters[i].fallback;
    }
    for (Step& simpler : simpler_descriptors(step)) steps.push_back(std::move(simpler));
  }
  // A try that fails costs a new process, so long lists of arguments are reset in runs first.
  for (size_t run = step.arguments.size() / 2; run >= kShortestRun; run /= 2) {
    for (size_t end = step.arguments.size(); end >= run; end -= run) {
      Step& reset = variant();
      for (size_t i = end - run; i < end; ++i)
        reset.arguments[i] = step.operation->parameters[i].fallback;
    }
  }
  for (size_t i = 0; i < step.arguments.size(); ++i) {
    for (const int64_t value : simpler_values(step.operation->parameters[i], step.arguments[i])) {
      variant().arguments[i] = value;
    }
  }
  if (step.operation->has_strides) {
    // A bug with valid input and a weakness against invalid input are different findings.
    std::erase_if(steps, [is_valid = RawDescriptor(step).is_valid()](const Step& simpler) {
      return RawDescriptor(simpler).is_valid() != is_valid;
    });
  } else if (step.operation->has_shape) {
    for (Shape& shape : simpler_shapes(step.shape)) variant().shape = std::move(shape);
  }
  return steps;
}

class Minimizer {
 public:
  Minimizer(Program program, const StillFails& still_fails)
      : best_(repaired(std::move(program))), still_fails_(still_fails) {}

  Program run() {
    tried_.insert(to_text(best_));
    while (remove_steps() || merge_steps() || simplify_steps()) {
    }
    return best_;
  }

 private:
  // No program is tried twice, which also makes the search end.
  bool adopt(Program candidate) {
    candidate = repaired(std::move(candidate));
    if (candidate.steps.empty() || !tried_.insert(to_text(candidate)).second) return false;
    if (!still_fails_(candidate)) return false;
    best_ = std::move(candidate);
    return true;
  }

  Program without(size_t first, size_t last) const {
    Program candidate = best_;
    candidate.steps.erase(candidate.steps.begin() + first, candidate.steps.begin() + last);
    return candidate;
  }

  bool remove_steps() {
    return remove_chunks([&] { return best_.steps.size(); },
                         [&](size_t first, size_t last) { return adopt(without(first, last)); });
  }

  bool merge_steps() {
    bool changed = false;
    for (size_t i = 0; i < best_.steps.size(); ++i) {
      changed |= bypass(i) || create_directly(i) || share_directly(i);
    }
    return changed;
  }

  const Step& definition_of(int handle) const {
    return *std::ranges::find(best_.steps, handle, &Step::result);
  }

  // Lets the users of a step's result use its operand instead.
  bool bypass(size_t index) {
    const Step step = best_.steps[index];
    if (step.operands.empty() || step.operation->result != step.operation->operands[0])
      return false;
    Program candidate = without(index, index + 1);
    std::erase_if(candidate.steps, [&](const Step& other) {
      return other.operation->effect == Effect::ends && other.operands[0] == step.operands[0];
    });
    for (Step& other : candidate.steps) {
      std::ranges::replace(other.operands, step.result, step.operands[0]);
    }
    return adopt(std::move(candidate));
  }

  // Replaces a derived tensor by a new one like the tensor that it came from.
  bool create_directly(size_t index) {
    const Step& step = best_.steps[index];
    if (step.operands.empty() || step.operation->result != Sort::tensor) return false;
    const Step* origin = &step;
    std::string runtime = step.runtime;
    while (!origin->operands.empty()) {
      origin = &definition_of(origin->operands[0]);
      if (runtime.empty()) runtime = origin->runtime;
    }
    if (!origin->is(Op::create)) return false;
    Step created = *origin;
    created.result = step.result;
    created.runtime = runtime;
    const auto result_dtype = step.operation->result_dtype;
    if (const DType* dtype = result_dtype ? result_dtype(step) : nullptr)
      created.set("dtype", dtype->name);
    Program candidate = best_;
    candidate.steps[index] = created;
    return adopt(std::move(candidate));
  }

  // Turns an export and its import into one share.
  bool share_directly(size_t index) {
    const Step& step = best_.steps[index];
    if (!step.is(Op::import_capsule)) return false;
    const Step& exported = definition_of(step.operands[0]);
    Step share(Op::share);
    share.result = step.result;
    share.operands = exported.operands;
    share.runtime = step.runtime;
    share.set("version", exported.number("version")).set("copy", exported.number("copy"));
    Program candidate = best_;
    candidate.steps.erase(candidate.steps.begin() + index);
    candidate.steps[&exported - best_.steps.data()] = share;
    return adopt(std::move(candidate));
  }

  bool simplify_steps() {
    bool changed = false;
    for (size_t i = 0; i < best_.steps.size(); ++i) {
      while (simplify_step(i)) changed = true;
    }
    return changed;
  }

  bool simplify_step(size_t index) {
    return std::ranges::any_of(simpler_steps(best_.steps[index]), [&](const Step& simpler) {
      Program candidate = best_;
      candidate.steps[index] = simpler;
      return adopt(std::move(candidate));
    });
  }

  Program best_;
  const StillFails& still_fails_;
  std::unordered_set<std::string> tried_;
};

}  // namespace

Program minimize(Program program, const StillFails& still_fails) {
  return Minimizer(std::move(program), still_fails).run();
}

}  // namespace tensorsan
