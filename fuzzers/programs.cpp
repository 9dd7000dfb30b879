// Whole programs, mutated step by step.
#include <algorithm>

#include "core/program/mutator.hpp"
#include "fuzzers/target.hpp"
#include "worker/oracles/features.hpp"

namespace tensorsan {
namespace {

// Generated programs bring in the threads, exits and failing allocations that mutation leaves out.
constexpr int kFreshEvery = 12;

void mutate_or_generate(Program& program, const Mix& mix, Random& random) {
  if (random.one_in(kFreshEvery)) program = {};
  mutate(program, mix, random);
}

// Which operation's result feeds which, and each word that an operation is given.
void note_data_flow(const Program& program) {
  for (const Step& step : program.steps) {
    features::note(step.name(), int(step.thread), step.collect_at != 0, step.fail_allocation != 0);
    for (const int operand : step.operands) {
      const auto maker = std::ranges::find(program.steps, operand, &Step::result);
      features::note(step.name(), maker->name());
    }
    for (const Parameter& parameter : step.operation->parameters) {
      if (!parameter.words.empty())
        features::note(step.name(), parameter.name, step.word(parameter.name));
    }
  }
}

}  // namespace

const FuzzTarget kProgramsTarget = {"programs", mutate_or_generate, cross_over, note_data_flow};

}  // namespace tensorsan
