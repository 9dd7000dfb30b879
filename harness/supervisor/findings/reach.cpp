#include "supervisor/findings/reach.hpp"

#include <algorithm>

#include "core/program/product_operation.hpp"

namespace tensorsan {

void measure_reach(Worker& worker, Finding& finding) {
  const Failure& failure = finding.failure;
  const auto& traits = failure.signature.traits;
  const auto where = std::ranges::find_if(traits, [](const std::string& trait) {
    return trait.starts_with("past-") || trait.starts_with("before-");
  });
  if (where == traits.end() || size_t(failure.step) >= finding.program.steps.size()) return;
  Program moved = finding.program;
  Step& step = moved.steps[failure.step];
  if (step.operation != &multiply_operation()) return;
  int64_t& offset = step.arguments[product::of_operand(product::kOffset, where->back() - 'a')];
  const int64_t farthest = step.operation->parameters[product::kOffset].high;
  for (int64_t fails = offset, passes = farthest + 1; fails + 1 < passes;) {
    offset = (fails + passes) / 2;
    const Result result = worker.run(moved);
    const bool strays = result.failure && result.failure->signature == failure.signature;
    (strays ? fails : passes) = offset;
    if (strays) finding.failure.title = result.failure->title;
  }
}

}  // namespace tensorsan
