// One matrix product for each input.
#include <algorithm>

#include "core/gemm/plan.hpp"
#include "core/program/printer.hpp"
#include "core/program/product_operation.hpp"
#include "fuzzers/target.hpp"
#include "worker/executor/runner.hpp"
#include "worker/executor/steps/products.hpp"
#include "worker/gemm/cases.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan {
namespace {

// Of the products after which the heap has grown. From Python that is nearly all of them.
constexpr uint64_t kMeasuredEvery = 16;

bool is_product(const Program& program) {
  return program.steps.size() == 1 && program.steps[0].operation == &multiply_operation();
}

void mutate(Program& program, const Mix& mix, Random& random) {
  const RuntimeInfo& backend = mix.runtimes.back();
  if (is_product(program) && !random.one_in(3))
    return gemm::mutate_case(program.steps[0], backend, random);
  program = {};
  program.steps.push_back(gemm::random_case(backend, random));
}

void cross_over(Program& program, const Program& other, Random& random) {
  if (is_product(program) && is_product(other))
    gemm::cross_cases(program.steps[0], other.steps[0], random);
}

void run(WorkerState& state, const Program& program, std::span<const Signature> avoided) {
  if (!is_product(program)) return;
  static const bool counts_blocks = sanitizer::active() != Sanitizer::none;
  const int64_t blocks = counts_blocks ? heap::in_use() : 0;
  ProductOutcome outcome = run_product(state, program.steps[0], 0, avoided);
  if (outcome.refusal.empty()) ++state.progress->steps;
  state.outcome.failure = std::move(outcome.failure);
  const bool has_grown = counts_blocks && outcome.refusal.empty() && heap::in_use() > blocks;
  static uint64_t grown = 0;
  if (!state.outcome.failure && has_grown && ++grown % kMeasuredEvery == 0 &&
      std::ranges::none_of(avoided, &Signature::is_drift)) {
    const uint64_t steps = state.progress->steps;
    run_program(state, program, avoided, false);  // Its leak meter tells a leak from a cache.
    state.progress->steps = steps;
  }
  if (!state.outcome.failure) return;
  // An earlier call may have left the cause behind. In a fresh process, repeats stand in for it.
  Program repeated = program;
  repeated.steps[0].arguments[product::kCalls] = gemm::kFirstChangedCall;
  state.progress->set_input(to_text(repeated));
}

}  // namespace

// Its features depend on what the back end makes of the step, so they are noted as it runs.
const FuzzTarget kGemmTarget = {"gemm", mutate, cross_over, [](const Program&) {}, run};

}  // namespace tensorsan
