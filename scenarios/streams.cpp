#include "scenarios/streams.hpp"

#include <algorithm>
#include <set>

#include "core/program/device_operations.hpp"
#include "scenarios/generators.hpp"

namespace tensorsan {
namespace {

// The handle of the `allocate` step that this one goes back to, if the draft has it.
int origin_of(const Draft& draft, int handle) {
  const auto step = std::ranges::find(draft.program.steps, handle, &Step::result);
  if (step == draft.program.steps.end()) return kNoHandle;
  if (step->is(Op::allocate)) return handle;
  return step->operands.empty() ? kNoHandle : origin_of(draft, step->operands[0]);
}

Step& allocate_in(Draft& draft, const RuntimeInfo& runtime) {
  Step& step = draft.add(Op::allocate, {}, runtime);
  draft.made().dtype = find_dtype("float32");
  return step;
}

void allocate(Draft& draft) {
  allocate_in(draft, *draft.pick_runtime_that_can("allocate"));
  draft.draw_arguments();
}

void lend(Draft& draft) {
  const auto source = draft.pick(Sort::tensor);
  const RuntimeInfo* target = draft.pick_runtime_that_can("lend");
  if (!source || target == nullptr) return;
  draft.add(Op::lend, {*source}, *target);
  draft.draw_arguments();
}

void work_on(Draft& draft, const DraftHandle& tensor) {
  const Operation& operation = pick_operation(Group::gpu_work, draft.random);
  // A fetch is our own copy, so it needs nothing from the runtime.
  if (operation.id == Op::fetch || tensor.runtime->can(operation.name))
    draft.add_random(operation, {tensor});
}

void work(Draft& draft) {
  if (const auto tensor = draft.pick(Sort::tensor)) work_on(draft, *tensor);
}

// A stall matters once work is queued behind it.
void stall_behind(Draft& draft, const DraftHandle& tensor) {
  draft.add(Op::stall, {tensor});
  if (!draft.random.one_in(4)) work_on(draft, tensor);
}

void stall(Draft& draft) {
  if (const auto tensor = draft.pick(Sort::tensor)) stall_behind(draft, *tensor);
}

void await(Draft& draft) {
  const auto waiter = draft.pick(Sort::tensor);
  if (waiter) draft.add(Op::await, {*waiter, *draft.pick(Sort::tensor)});
}

void fetch(Draft& draft) {
  if (const auto tensor = draft.pick(Sort::tensor)) {
    draft.add(Op::fetch, {*tensor})
        .set(draft.random.one_in(10) ? FetchBy::export_to_cpu : FetchBy::kernel);
  }
}

void drain(Draft& draft) { draft.add(Op::drain); }

// A pool gives a block out again once all of its holders have gone, most readily to a like request.
void recycle(Draft& draft) {
  const auto first = draft.pick(Sort::tensor);
  const int origin = first ? origin_of(draft, first->id) : kNoHandle;
  if (origin == kNoHandle) return;
  if (!draft.random.one_in(3)) stall_behind(draft, *first);
  const auto is_holder = [&](const DraftHandle& handle) {
    const bool is_copy = handle.made_by == Op::duplicate || handle.made_by == Op::transfer;
    return !is_copy && origin_of(draft, handle.id) == origin;
  };
  while (const auto holder = draft.pick(Sort::tensor, is_holder)) draft.add(Op::drop, {*holder});
  const Step earlier = *std::ranges::find(draft.program.steps, origin, &Step::result);
  for (const RuntimeInfo* runtime : draft.runtimes()) {
    if (runtime->name != earlier.runtime || !runtime->can("allocate")) continue;
    allocate_in(draft, *runtime).arguments = earlier.arguments;
  }
}

void differentiate(Draft& draft) {
  const auto tensor = draft.pick_tensor_that_can("differentiate");
  if (!tensor) return;
  draft.add(Op::callback);
  const DraftHandle callback = draft.made();
  draft.write_body(callback, [&] {
    constexpr StepGenerator kBody[] = {
        {lend, 3}, {fetch, 3}, {work, 2}, {generators::drop, 2}, {stall, 1}};
    for (int64_t left = draft.random.between(1, 3); left > 0; --left)
      extend_with_one_of(draft, kBody);
  });
  draft.add(Op::differentiate, {*tensor, callback});
}

// A wrong value shows only if it is read. Pinned memory can be read once its stream has finished.
void fetch_everything(Draft& draft) {
  std::set<int> fetched;
  const auto is_left = [&](const DraftHandle& handle) { return !fetched.contains(handle.id); };
  std::vector<DraftHandle> transferred;
  while (const auto tensor = draft.pick(Sort::tensor, is_left)) {
    fetched.insert(tensor->id);
    draft.add(Op::fetch, {*tensor});
    if (tensor->made_by == Op::transfer) transferred.push_back(*tensor);
  }
  drain(draft);
  for (const DraftHandle& tensor : transferred) draft.add(Op::fetch, {tensor});
  if (!transferred.empty()) drain(draft);
}

}  // namespace

Scenario streams_scenario() {
  return {kStreamsScenario,
          "GPU and pinned tensors lent between stalled streams. It needs a GPU.",
          100,
          {{allocate, 1}},
          {{lend, 6},
           {stall, 3},
           {work, 6},
           {fetch, 3},
           {recycle, 3},
           {allocate, 2},
           {await, 1},
           {differentiate, 1},
           {generators::drop, 1},
           {generators::cycle, 1},
           {generators::collect, 1},
           {drain, 1}},
          20,
          fetch_everything,
          "allocate"};
}

}  // namespace tensorsan
