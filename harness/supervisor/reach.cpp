#include "supervisor/reach.hpp"

#include "program/product_operation.hpp"

namespace tensorsan {

void measure_reach(Worker& worker, Finding& finding) {
  const Failure& failure = finding.failure;
  if (failure.signature.traits.size() != 1 || size_t(failure.step) >= finding.program.steps.size())
    return;
  const std::string trait = *failure.signature.traits.begin();
  Program moved = finding.program;
  Step& step = moved.steps[failure.step];
  if (step.operation != &multiply_operation()) return;
  if (!trait.starts_with("past-") && !trait.starts_with("before-")) return;
  int64_t& offset = step.arguments[product::of_operand(product::kOffset, trait.back() - 'a')];
  const int64_t own_offset = offset;
  for (const int farther : {1, 2, 3, 5, 7, 11, 15, 23, 31, 47, 63}) {
    if (farther <= own_offset) continue;
    offset = farther;
    const Result result = worker.run(moved);
    if (!result.failure || result.failure->signature != failure.signature) return;
    finding.failure.title = result.failure->title;
  }
}

}  // namespace tensorsan
