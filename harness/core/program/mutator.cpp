#include "core/program/mutator.hpp"

#include <algorithm>
#include <set>

#include "core/program/descriptor.hpp"
#include "core/program/descriptor_edits.hpp"
#include "core/program/repair.hpp"
#include "core/program/weighted.hpp"

namespace tensorsan {
namespace {

using Mutation = void(Program&, const Mix&, Random&);

Step& pick_step(Program& program, Random& random) {
  return program.steps[random.below(program.steps.size())];
}

// Leaves out what only a whole generated program gets right, and what costs as much as hundreds of
// plain programs: threads, failing allocations, steps that run alone, and invalid descriptors.
Program plain(Program program) {
  std::erase_if(program.steps, [](const Step& step) {
    return step.operation->effect == Effect::runs_alone ||
           (step.operation->has_strides && !RawDescriptor(step).is_valid());
  });
  for (Step& step : program.steps) {
    step.thread = Thread::main;
    step.switches.clear();
    step.fail_allocation = 0;
  }
  program.schedule = {};
  return repaired(std::move(program));
}

void reschedule(Program& program, const Mix& mix, Random& random) {
  for (Step& step : program.steps) step.switches.clear();
  const Scheduler scheduler = random.pick({Scheduler::pct, Scheduler::random});
  program.schedule = {mix.scheduler.value_or(scheduler), random.next() >> 33,
                      int(random.between(1, 4))};
  const Thread thread = pick_step(program, random).thread;
  Step& moved = pick_step(program, random);
  if (moved.body_of == kNoHandle && moved.operation->effect != Effect::runs_alone) {
    moved.thread = thread;
  }
}

void insert(Program& program, const Mix& mix, Random& random) {
  const Scenario& scenario = *random.pick(mix.scenarios);
  std::vector<const RuntimeInfo*> runtimes;
  runtimes.reserve(mix.runtimes.size());
  for (const RuntimeInfo& runtime : mix.runtimes) runtimes.push_back(&runtime);
  const size_t position = random.between(1, int64_t(program.steps.size()));
  insert_generated(program, position, scenario.generators, runtimes, random);
}

void remove(Program& program, const Mix&, Random& random) {
  program.steps.erase(program.steps.begin() + random.below(program.steps.size()));
}

void move(Program& program, const Mix&, Random& random) {
  const auto from = program.steps.begin() + random.below(program.steps.size());
  Step step = std::move(*from);
  program.steps.erase(from);
  program.steps.insert(program.steps.begin() + random.below(program.steps.size() + 1),
                       std::move(step));
}

void repeat(Program& program, const Mix&, Random& random) {
  const size_t at = random.below(program.steps.size());
  Step step = program.steps[at];
  if (step.result != kNoHandle) step.result = program.handle_count();
  const auto later = random.between(int64_t(at) + 1, int64_t(program.steps.size()));
  program.steps.insert(program.steps.begin() + later, step);
}

// Mostly small or near the old value: large counts make slow programs.
int64_t other_value(const Parameter& parameter, int64_t value, Random& random) {
  if (!parameter.words.empty()) return random.between(parameter.low, parameter.high);
  const int64_t near = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX) + random.pick({-1, 1});
  const int64_t drawn =
      random.pick({parameter.fallback, near, random.between(0, 4), random.between(0, 70)});
  return std::clamp(drawn, parameter.low, parameter.high);
}

void change_shape(Shape& shape, Random& random) {
  Shape changed = shape;
  const size_t axis = random.below(changed.size() + 1);
  if (axis == changed.size()) {
    changed.push_back(random.between(1, 3));
  } else if (random.one_in(3)) {
    changed.erase(changed.begin() + axis);
  } else {
    changed[axis] = random.between(0, random.pick({3, 3, 20}));
  }
  if (changed.size() <= kMaxRank && count_if_filled(changed) <= kMaxElements / 16) shape = changed;
}

void change_argument(Program& program, const Mix&, Random& random) {
  Step& step = pick_step(program, random);
  if (step.operation->has_strides)
    return edit_descriptor(step, DescriptorRange::valid_and_small, random);
  if (step.operation->has_shape && random.one_in(2)) return change_shape(step.shape, random);
  if (step.arguments.empty()) return;
  const size_t at = random.below(step.arguments.size());
  step.arguments[at] = other_value(step.operation->parameters[at], step.arguments[at], random);
}

void change_runtime(Program& program, const Mix& mix, Random& random) {
  Step& step = pick_step(program, random);
  if (!step.operation->names_runtime) return;
  const bool favours = !mix.favoured.empty() && random.one_in(2);
  step.runtime = favours ? random.pick(mix.favoured) : random.pick(mix.runtimes).name;
}

// Tokens are of several kinds, which only the operations that made them tell apart.
bool can_stand_for(const Step& maker, const Step& other) {
  return maker.operation->result == Sort::tensor ? other.operation->result == Sort::tensor
                                                 : other.operation == maker.operation;
}

// Gives a step another of the handles that are defined above it.
void rewire(Program& program, size_t at, Random& random) {
  Step& step = program.steps[at];
  if (step.operands.empty()) return;
  int& operand = step.operands[random.below(step.operands.size())];
  const auto maker = std::ranges::find(program.steps, operand, &Step::result);
  std::vector<int> choices;
  for (const Step& earlier : std::span(program.steps).first(at)) {
    if (earlier.body_of == kNoHandle && can_stand_for(*maker, earlier)) {
      choices.push_back(earlier.result);
    }
  }
  if (!choices.empty()) operand = random.pick(choices);
}

void change_operand(Program& program, const Mix&, Random& random) {
  rewire(program, random.below(program.steps.size()), random);
}

void change_collection(Program& program, const Mix&, Random& random) {
  Step& step = pick_step(program, random);
  if (!step.operands.empty()) step.collect_at = int(random.between(0, random.pick({2, 8, 30})));
}

constexpr Weighted<Mutation> kMutations[] = {
    {insert, 10},         {remove, 4},         {move, 2},           {repeat, 1},
    {change_argument, 8}, {change_runtime, 5}, {change_operand, 3}, {change_collection, 1}};

// Takes `changed` if anything is left of it.
bool adopt_if_valid(Program& program, Program changed) {
  changed = repaired(std::move(changed));
  if (changed.steps.size() > kMostMutatedSteps) {
    changed.steps.erase(changed.steps.begin() + kMostMutatedSteps, changed.steps.end());
  }
  if (changed.steps.empty() || changed == program) return false;
  program = std::move(changed);
  return true;
}

// A few neighbouring steps, and all that made their handles.
std::vector<Step> pick_slice(const Program& program, Random& random) {
  const size_t end = random.between(1, int64_t(program.steps.size()));
  const size_t begin = end - std::min<size_t>(end, random.between(1, 4));
  std::set<int> needed;
  std::vector<Step> slice;
  for (size_t at = end; at-- > 0;) {
    const Step& step = program.steps[at];
    if (at < begin && !needed.contains(step.result)) continue;
    needed.insert(step.operands.begin(), step.operands.end());
    if (step.body_of != kNoHandle) needed.insert(step.body_of);
    slice.insert(slice.begin(), step);
  }
  return slice;
}

}  // namespace

void insert_generated(Program& program, size_t position, std::span<const StepGenerator> generators,
                      std::span<const RuntimeInfo* const> runtimes, Random& random) {
  Draft draft(Random(random.next()), {runtimes.begin(), runtimes.end()});
  draft.resume(program, position);
  extend_with_one_of(draft, generators);
  const std::vector<Step>& added = draft.program.steps;
  program.steps.insert(program.steps.begin() + position, added.begin(), added.end());
  program = repaired(std::move(program));
}

void mutate(Program& program, const Mix& mix, Random& random) {
  if (program.is_threaded() && random.one_in(2)) return reschedule(program, mix, random);
  const Program parent = plain(program);
  for (int tries = 0; tries < 20 && !parent.steps.empty(); ++tries) {
    Program changed = parent;
    pick_weighted(kMutations, random).apply(changed, mix, random);
    if (adopt_if_valid(program, std::move(changed))) return;
  }
  const uint64_t seed = random.next();
  for (uint64_t index = 0; !adopt_if_valid(program, generate(mix, seed, index));) ++index;
}

void cross_over(Program& program, const Program& other, Random& random) {
  Program changed = plain(program);
  const Program donor = plain(other);
  if (donor.steps.empty()) return;
  std::vector<Step> slice = pick_slice(donor, random);
  const int shift = changed.handle_count();
  for (Step& step : slice) {
    for (int& operand : step.operands) operand += shift;
    if (step.result != kNoHandle) step.result += shift;
    if (step.body_of != kNoHandle) step.body_of += shift;
  }
  const size_t position = random.below(changed.steps.size() + 1);
  changed.steps.insert(changed.steps.begin() + position, slice.begin(), slice.end());
  // Side by side, the two parts would do nothing that they had not done apart.
  rewire(changed, position + random.below(slice.size()), random);
  rewire(changed, random.between(int64_t(position), int64_t(changed.steps.size()) - 1), random);
  adopt_if_valid(program, std::move(changed));
}

}  // namespace tensorsan
