// One matrix product for each input.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "core/gemm/plan.hpp"
#include "core/program/printer.hpp"
#include "core/program/product_operation.hpp"
#include "fuzzers/target.hpp"
#include "worker/executor/runner.hpp"
#include "worker/executor/steps/products.hpp"
#include "worker/gemm/acceptance.hpp"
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

// One input in so many comes from the sweep: for its first routine, for the rest of its first
// round, and after that.
constexpr uint64_t kSweptFirst = 128, kSweptNext = 1024, kSweptLater = 4096;
// A back end that is not quick makes fewer inputs in the same time.
constexpr uint64_t kSlowness = 4;

// The fork server maps it, so a worker goes on where the others have got to.
std::atomic<size_t>& swept = *static_cast<std::atomic<size_t>*>(
    mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
// The engine runs its seeds before it asks for a mutation.
const gemm::Backend* fuzzed_backend = nullptr;

std::optional<Step> next_of_sweep(Random& random) {
  static const gemm::Sweep sweep(fuzzed_backend->info);
  static uint64_t inputs = 0;
  const uint64_t every =
      (sweep.is_in_first_routine(swept) ? kSweptFirst
       : swept < sweep.size()           ? kSweptNext
                                        : kSweptLater) /
      (fuzzed_backend->info.can("quick") && !fuzzed_backend->acceptance ? 1 : kSlowness);
  if (++inputs % every != 0) return std::nullopt;
  return sweep.at(swept++, random);
}

void mutate_product(Program& program, const Mix& mix, Random& random) {
  const RuntimeInfo& info = mix.runtimes.back();
  const auto large = fuzzed_backend != nullptr ? next_of_sweep(random) : std::nullopt;
  if (!large && is_product(program) && !random.one_in(3)) {
    gemm::mutate_case(program.steps[0], info, random);
  } else {
    program = {};
    program.steps.push_back(large ? *large : gemm::random_case(info, random));
  }
  if (fuzzed_backend != nullptr && fuzzed_backend->acceptance)
    fuzzed_backend->acceptance->adapt(program.steps[0], random);
}

void cross_products(Program& program, const Program& other, Random& random) {
  if (!is_product(program) || !is_product(other) || fuzzed_backend == nullptr) return;
  gemm::cross_cases(program.steps[0], other.steps[0], fuzzed_backend->info, random);
  if (fuzzed_backend->acceptance) fuzzed_backend->acceptance->adapt(program.steps[0], random);
}

void run_fuzzed_product(WorkerState& state, const Program& program,
                        std::span<const Signature> avoided) {
  if (!is_product(program) || state.backends.empty()) return;
  fuzzed_backend = state.backends.back().get();
  if (fuzzed_backend->acceptance && !fuzzed_backend->acceptance->can_afford(program.steps[0]))
    return;
  static const bool counts_blocks =
      sanitizer::active() != Sanitizer::none && fuzzed_backend->kernel_owner != "julia";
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
const FuzzTarget kGemmTarget = {"gemm", mutate_product, cross_products, [](const Program&) {},
                                run_fuzzed_product};

}  // namespace tensorsan
