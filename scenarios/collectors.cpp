#include <algorithm>

#include "scenarios/moves.hpp"

namespace tensorsan::moves {
namespace {

// A custom Function whose forward or backward hands its tensor over, as a wrapped model does.
void differentiate_elsewhere(Draft& draft) {
  constexpr Move kBody[] = {{cross, 3}, {collect, 2}, {kernel, 1}, {drop, 1}};
  Random& random = draft.random;
  parameter(draft);
  const DraftHandle leaf = draft.made();
  draft.add("callback");
  const DraftHandle callback = draft.made();
  draft.write_body(callback, [&] {
    draft.add("argument");
    draft.made().runtime = leaf.runtime;
    draft.made().dtype = leaf.dtype;
    cross(draft);
    for (int64_t left = random.between(0, 3); left > 0; --left) play_one(draft, kBody);
  });
  draft.add("function", {leaf, callback}).set("during", random.one_in(4));
  draft.add("backward", {DraftHandle(draft.made())}).set("device", random.one_in(2));
}

}  // namespace

bool collect_elsewhere(Draft& draft) {
  const RuntimeInfo* runtime = draft.pick_runtime_that_can("gc");
  if (runtime == nullptr || draft.random.one_in(3)) return false;
  Random& random = draft.random;
  Step& step = draft.add("gc");
  step.runtime = runtime->name;
  // A full collection costs as much as a hundred other steps.
  step.set("full", random.one_in(16)).set("churn", random.one_in(2)).set("nogil", random.one_in(2));
  return true;
}

// Into or out of the collected runtime.
void cross(Draft& draft) {
  const RuntimeInfo* collected = draft.pick_runtime_that_can("gc");
  const auto source = draft.pick(Sort::tensor, [](const DraftHandle& handle) {
    return handle.runtime->offers.contains("dlpack");
  });
  if (!source) return create(draft);
  const RuntimeInfo* target =
      source->runtime == collected ? draft.pick_runtime_that_can("from_dlpack") : collected;
  if (target == nullptr) return;
  draft.add("share", {*source}).runtime = target->name;
  draft.made().runtime = target;
}

void train(Draft& draft) {
  constexpr Move kTraining[] = {{forward, 3}, {hook, 2}, {backward, 3}};
  if (draft.pick_runtime_that_can("backward") == nullptr) return;
  if (draft.random.one_in(2)) return differentiate_elsewhere(draft);
  for (int64_t left = draft.random.between(1, 4); left > 0; --left) play_one(draft, kTraining);
}

void flood(Draft& draft) {
  const RuntimeInfo* collected = draft.pick_runtime_that_can("gc");
  if (collected != nullptr && draft.random.one_in(4)) draft.add("flood").runtime = collected->name;
}

void vary_timing(Draft& draft) {
  const auto& steps = draft.program.steps;
  const bool trains = std::ranges::find(steps, "parameter", &Step::name) != steps.end();
  if (!trains && draft.random.one_in(3)) return spread_over_threads(draft);
  if (draft.random.one_in(2)) inject_collections(draft);
}

}  // namespace tensorsan::moves
