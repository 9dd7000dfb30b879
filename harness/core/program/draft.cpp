#include "core/program/draft.hpp"

#include <algorithm>
#include <utility>

#include "core/program/weighted.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {

std::optional<DraftHandle> Draft::pick(Sort sort, const Filter& filter) {
  // Kept between calls: under a sanitizer, allocating it costs more than the rest of generating a
  // step.
  auto suitable = std::exchange(spare_list_, {});
  suitable.clear();
  for (const DraftHandle& handle : live_) {
    const bool right_sort = sort == Sort::any ? handle.sort != Sort::callback : handle.sort == sort;
    if (right_sort && (!filter || filter(handle))) suitable.push_back(&handle);
  }
  spare_list_ = std::move(suitable);
  if (spare_list_.empty()) return std::nullopt;
  return *(random.one_in(3) ? spare_list_.back() : random.pick(spare_list_));
}

std::optional<DraftHandle> Draft::pick_tensor_that_can(std::string_view ability) {
  return pick(Sort::tensor,
              [&](const DraftHandle& handle) { return handle.runtime->can(ability); });
}

std::optional<DraftHandle> Draft::pick_operand_for(const Operation& operation) {
  return pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->can(operation.name) && (!operation.suits || operation.suits(handle));
  });
}

const RuntimeInfo* Draft::pick_runtime_that_can(std::string_view ability) {
  std::vector<const RuntimeInfo*> able;
  able.reserve(runtimes_.size());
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

Step& Draft::add(const Operation& operation, Operands operands) {
  Step& step = program.steps.emplace_back(operation);
  step.body_of = body_of_;
  for (const DraftHandle& operand : operands) step.operands.push_back(operand.id);
  if (step.operation->result != Sort::none) step.result = next_handle_++;
  record(step, operands.size() == 0 ? DraftHandle{} : *operands.begin());
  return step;
}

Step& Draft::add(Op id, Operands operands, const RuntimeInfo& runtime) {
  Step& step = add(id, operands);
  step.runtime = runtime.name;
  if (step.result != kNoHandle) made().runtime = &runtime;
  return step;
}

Step& Draft::draw_arguments() {
  Step& step = program.steps.back();
  if (step.operation->draw != nullptr) step.operation->draw(*this, step);
  return step;
}

Step& Draft::add_random(const Operation& operation, Operands operands) {
  add(operation, operands);
  return draw_arguments();
}

void Draft::record(const Step& step, DraftHandle result) {
  if (step.operation->effect == Effect::ends && step.body_of == kNoHandle) {
    std::erase_if(live_, [&](const DraftHandle& handle) { return handle.id == step.operands[0]; });
  }
  if (step.operation->names_runtime || step.operation->result == Sort::capsule) {
    for (DraftHandle& handle : live_) handle.is_shared |= contains(step.operands, handle.id);
  }
  if (step.result == kNoHandle) return;
  result.id = step.result;
  result.sort = step.operation->result;
  result.made_by = step.op();
  result.is_shared = false;
  live_.push_back(result);
}

void Draft::resume(const Program& earlier, size_t count) {
  next_handle_ = earlier.handle_count();
  for (const Step& step : std::span(earlier.steps).first(count)) {
    if (step.body_of != kNoHandle) continue;
    DraftHandle result = {kNoHandle, Sort::none, runtimes_.front(), &all_dtypes().front()};
    for (const DraftHandle& handle : live_) {
      if (!step.operands.empty() && handle.id == step.operands[0]) result = handle;
    }
    for (const RuntimeInfo* runtime : runtimes_) {
      if (runtime->name == step.runtime) result.runtime = runtime;
    }
    const auto result_dtype = step.operation->result_dtype;
    if (const DType* dtype = result_dtype ? result_dtype(step) : nullptr) result.dtype = dtype;
    record(step, result);
  }
}

void Draft::write_body(const DraftHandle& callback, const std::function<void()>& fill) {
  const size_t visible_outside = live_.size();
  body_of_ = callback.id;
  fill();
  body_of_ = kNoHandle;
  live_.resize(visible_outside);
}

void extend_with_one_of(Draft& draft, std::span<const StepGenerator> generators) {
  pick_weighted(generators, draft.random).extend(draft);
}

}  // namespace tensorsan
