#include "program/draft.hpp"

#include <algorithm>

#include "support/strings.hpp"

namespace tensorsan {

std::optional<DraftHandle> Draft::pick(Sort sort, const Filter& filter) {
  std::vector<const DraftHandle*> suitable;
  for (const DraftHandle& handle : live_) {
    const bool right_sort = sort == Sort::any ? handle.sort != Sort::callback : handle.sort == sort;
    if (right_sort && (!filter || filter(handle))) suitable.push_back(&handle);
  }
  if (suitable.empty()) return std::nullopt;
  return *(random.one_in(3) ? suitable.back() : random.pick(suitable));
}

std::optional<DraftHandle> Draft::pick_tensor_that_can(std::string_view ability) {
  return pick(Sort::tensor,
              [&](const DraftHandle& handle) { return handle.runtime->can(ability); });
}

const RuntimeInfo* Draft::pick_runtime_that_can(std::string_view ability) {
  std::vector<const RuntimeInfo*> able;
  for (const RuntimeInfo* runtime : runtimes_) {
    if (runtime->can(ability)) able.push_back(runtime);
  }
  return able.empty() ? nullptr : random.pick(able);
}

const DType& Draft::pick_dtype(const RuntimeInfo& runtime) {
  // Half are of the types that nearly every library takes, so that long chains get built.
  const DType* common = &all_dtypes()[random.one_in(2) ? 0 : random.below(5)];
  if (runtime.dtypes.empty() || (random.one_in(2) && contains(runtime.dtypes, common))) {
    return *common;
  }
  const DType* first = random.pick(runtime.dtypes);
  return first->is_number() ? *first : *random.pick(runtime.dtypes);
}

Step& Draft::add(std::string_view operation, std::initializer_list<DraftHandle> operands) {
  Step& step = program.steps.emplace_back(*find_operation(operation));
  step.body_of = body_of_;
  for (const DraftHandle& operand : operands) step.operands.push_back(operand.id);
  if (step.operation->effect == Effect::ends && body_of_ == kNoHandle) {
    std::erase_if(live_, [&](const DraftHandle& handle) { return handle.id == step.operands[0]; });
  }
  if (step.operation->names_runtime || step.operation->result == Sort::capsule) {
    for (DraftHandle& handle : live_) handle.is_shared |= contains(step.operands, handle.id);
  }
  if (step.operation->result != Sort::none) {
    DraftHandle result = operands.size() == 0 ? DraftHandle{} : *operands.begin();
    result.id = step.result = next_handle_++;
    result.sort = step.operation->result;
    result.made_by = step.name();
    result.is_shared = false;
    live_.push_back(result);
  }
  return step;
}

void Draft::write_body(const DraftHandle& callback, const std::function<void()>& fill) {
  const size_t visible_outside = live_.size();
  body_of_ = callback.id;
  fill();
  body_of_ = kNoHandle;
  live_.resize(visible_outside);
}

void play_one(Draft& draft, std::span<const Move> moves) {
  int total = 0;
  for (const Move& move : moves) total += move.weight;
  auto drawn = int(draft.random.below(total));
  for (const Move& move : moves) {
    drawn -= move.weight;
    if (drawn < 0) return move.extend(draft);
  }
}

}  // namespace tensorsan
