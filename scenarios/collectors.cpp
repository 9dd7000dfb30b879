#include <algorithm>

#include "scenarios/generators.hpp"

namespace tensorsan::generators {
namespace {

// A custom Function whose forward or backward hands its tensor over, as a wrapped model does.
void share_during_autograd(Draft& draft) {
  constexpr StepGenerator kBody[] = {
      {share_with_collected, 3}, {collect, 2}, {kernel, 1}, {drop, 1}};
  Random& random = draft.random;
  parameter(draft);
  const DraftHandle leaf = draft.made();
  draft.add(Op::callback);
  const DraftHandle callback = draft.made();
  draft.write_body(callback, [&] {
    draft.add(Op::argument);
    draft.made().runtime = leaf.runtime;
    draft.made().dtype = leaf.dtype;
    share_with_collected(draft);
    for (int64_t left = random.between(0, 3); left > 0; --left) extend_with_one_of(draft, kBody);
  });
  draft.add(Op::function, {leaf, callback}).set("during", random.one_in(4));
  draft.add(Op::backward, {DraftHandle(draft.made())}).set("device", random.one_in(2));
}

}  // namespace

bool collect_in_other_runtime(Draft& draft) {
  const RuntimeInfo* runtime = draft.pick_runtime_that_can("gc");
  if (runtime == nullptr || draft.random.one_in(3)) return false;
  draft.add(Op::gc, {}, *runtime);
  draft.draw_arguments();
  return true;
}

// Into or out of the collected runtime.
void share_with_collected(Draft& draft) {
  const RuntimeInfo* collected = draft.pick_runtime_that_can("gc");
  const auto source = draft.pick(Sort::tensor, [](const DraftHandle& handle) {
    return handle.runtime->offers.contains("dlpack");
  });
  if (!source) return create(draft);
  const RuntimeInfo* target =
      source->runtime == collected ? draft.pick_runtime_that_can("from_dlpack") : collected;
  if (target == nullptr) return;
  draft.add(Op::share, {*source}, *target);
}

void train(Draft& draft) {
  constexpr StepGenerator kTraining[] = {{forward, 3}, {hook, 2}, {backward, 3}};
  if (draft.pick_runtime_that_can("backward") == nullptr) return;
  if (draft.random.one_in(2)) return share_during_autograd(draft);
  for (int64_t left = draft.random.between(1, 4); left > 0; --left)
    extend_with_one_of(draft, kTraining);
}

void flood(Draft& draft) {
  const RuntimeInfo* collected = draft.pick_runtime_that_can("gc");
  if (collected != nullptr && draft.random.one_in(4)) draft.add(Op::flood, {}, *collected);
}

void vary_timing(Draft& draft) {
  const auto& steps = draft.program.steps;
  const bool trains = std::ranges::find(steps, Op::parameter, &Step::op) != steps.end();
  if (!trains && draft.random.one_in(3)) return spread_over_threads(draft);
  if (draft.random.one_in(2)) inject_collections(draft);
}

}  // namespace tensorsan::generators
