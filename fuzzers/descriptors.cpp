// One forged descriptor, and a few steps that put the consumer's tensor to use.
#include <algorithm>
#include <ctime>

#include "core/program/descriptor.hpp"
#include "core/program/descriptor_edits.hpp"
#include "core/program/mutator.hpp"
#include "core/program/repair.hpp"
#include "core/support/strings.hpp"
#include "fuzzers/target.hpp"
#include "scenarios/generators.hpp"
#include "worker/executor/runner.hpp"
#include "worker/oracles/features.hpp"

namespace tensorsan {
namespace {

constexpr size_t kMostSteps = 6;
constexpr StepGenerator kUses[] = {{generators::kernel, 6}, {generators::view, 3},
                                   {generators::share, 2},  {generators::capsule, 2},
                                   {generators::write, 1},  {generators::drop, 1}};

bool starts_with_forge(const Program& program) {
  return !program.steps.empty() && program.steps.front().is(Op::forge);
}

// Our own runtime, which comes first, and those under test.
std::vector<const RuntimeInfo*> runtimes_of(const Mix& mix) {
  std::vector<const RuntimeInfo*> runtimes;
  for (const RuntimeInfo& runtime : mix.runtimes) {
    if (runtimes.empty() || mix.favoured.empty() || contains(mix.favoured, runtime.name)) {
      runtimes.push_back(&runtime);
    }
  }
  return runtimes;
}

const std::string& pick_consumer(const Mix& mix, Random& random) {
  std::vector<const RuntimeInfo*> consumers = runtimes_of(mix);
  std::erase_if(consumers, [](const RuntimeInfo* runtime) {
    return runtime->library.empty() || !runtime->can("from_dlpack");
  });
  // With only producers under test, our own runtime is the one consumer there is.
  return consumers.empty() ? mix.runtimes.front().name : random.pick(consumers)->name;
}

void add_use(Program& program, const Mix& mix, Random& random) {
  if (program.steps.size() >= kMostSteps) program.steps.pop_back();
  insert_generated(program, program.steps.size(), kUses, runtimes_of(mix), random);
}

// An invalid descriptor stands alone, so that no other step is blamed for what it did.
void settle(Program& program) {
  const size_t most = RawDescriptor(program.steps.front()).is_valid() ? kMostSteps : 1;
  if (program.steps.size() > most) {
    program.steps.erase(program.steps.begin() + most, program.steps.end());
  }
  program = repaired(std::move(program));
}

void start_anew(Program& program, const Mix& mix, Random& random) {
  Step forge(Op::forge);
  Step read(Op::read);
  forge.result = 0;
  read.operands = {0};
  forge.runtime = pick_consumer(mix, random);
  draw_descriptor(forge, DescriptorRange::any, random);
  program = {};
  program.steps = {forge, read};
  add_use(program, mix, random);
}

void mutate_case(Program& program, const Mix& mix, Random& random) {
  const uint64_t drawn = random.below(20);
  if (!starts_with_forge(program) || drawn < 3) {
    start_anew(program, mix, random);
  } else if (drawn < 5) {
    program.steps.front().runtime = pick_consumer(mix, random);
  } else if (drawn < 9) {
    add_use(program, mix, random);
  } else if (drawn < 10 && program.steps.size() > 1) {
    program.steps.erase(program.steps.begin() + 1 + random.below(program.steps.size() - 1));
  } else {
    edit_descriptor(program.steps.front(), DescriptorRange::any, random);
  }
  settle(program);
}

// Takes the other's layout, its other fields, or its uses.
void cross_cases(Program& program, const Program& other, Random& random) {
  if (!starts_with_forge(program) || !starts_with_forge(other)) return;
  Step forge = program.steps.front();
  const Step& donor = other.steps.front();
  const uint64_t part = random.below(3);
  if (part == 0) {
    forge.shape = donor.shape;
    forge.strides = donor.strides;
  } else if (part == 1) {
    forge.arguments = donor.arguments;
  }
  if (!RawDescriptor(forge).is_valid() || !RawDescriptor(forge).can_be_forged()) return;
  if (part == 2) program = other;
  forge.result = program.steps.front().result;
  program.steps.front() = forge;
  settle(program);
}

void note_layout(const std::string& consumer, const RawDescriptor& descriptor) {
  using features::magnitude;
  features::note(consumer, "rank", magnitude(descriptor.ndim), magnitude(descriptor.ndim - 1LL));
  features::note(consumer, "count", magnitude(element_count(descriptor.shape)));
  features::note(consumer, "offset", magnitude(descriptor.byte_offset));
  if (const auto bytes = descriptor.footprint()) {
    features::note(consumer, "bytes", magnitude(bytes->size));
  }
  for (size_t axis = 0; axis < descriptor.shape.size(); ++axis) {
    const int64_t extent = std::clamp<int64_t>(descriptor.shape[axis], -1, 2);
    features::note(consumer, "axis", extent, magnitude(descriptor.strides[axis]) / 4);
  }
}

void note_features(const Program& program) {
  if (!starts_with_forge(program)) return;
  const Step& forge = program.steps.front();
  const RawDescriptor descriptor(forge);
  const std::vector<std::string_view> traits = descriptor.traits();
  for (const std::string_view trait : traits) {
    for (const std::string_view other : traits) features::note(forge.runtime, trait, other);
  }
  // Whatever else it has, an invalid descriptor leads nowhere.
  if (!descriptor.is_valid()) return;
  note_layout(forge.runtime, descriptor);
  const int code = descriptor.has_unknown_code() ? -1 : descriptor.type.code;
  features::note(forge.runtime, "type", code, features::magnitude(descriptor.type.bits));
  features::note(forge.runtime, "lanes", features::magnitude(descriptor.type.lanes));
  features::note(forge.runtime, "device", descriptor.device);
}

bool has_stalled(const Runtime& consumer, std::span<const Signature> avoided) {
  return std::ranges::any_of(avoided, [&](const Signature& earlier) {
    return earlier.check == "endless-call" && contains(earlier.traits, kManyElementsTrait) &&
           contains(earlier.libraries(), consumer.info.library);
  });
}

// A consumer that visits every element is within its rights, and would take all the time there is.
// So tensors of many elements get a tenth of it, and none once the consumer has stalled on one.
void run_within_budget(WorkerState& state, const Program& program,
                       std::span<const Signature> avoided) {
  constexpr std::clock_t kNegligible = CLOCKS_PER_SEC / 20;
  static std::clock_t resting_until = 0;
  if (!starts_with_forge(program) || !RawDescriptor(program.steps.front()).has_many_elements()) {
    return run_program(state, program, avoided, false);
  }
  const Runtime* consumer = state.find_runtime(program.steps.front().runtime);
  const std::clock_t start = std::clock();
  if (consumer == nullptr || start < resting_until || has_stalled(*consumer, avoided)) return;
  run_program(state, program, avoided, false);
  const std::clock_t spent = std::clock() - start;
  if (spent > kNegligible) resting_until = start + 10 * spent;
}

}  // namespace

const FuzzTarget kDescriptorsTarget = {"descriptors", mutate_case, cross_cases, note_features,
                                       run_within_budget};

}  // namespace tensorsan
