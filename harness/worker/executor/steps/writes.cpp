#include <algorithm>
#include <cstdlib>

#include "core/support/format.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/results.hpp"
#include "worker/transcript/assertions.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

bool may_be_written(const StepContext& context, const TensorView& view) {
  const auto relies_on_it = [&](const auto& entry) {
    const Handle& other = *entry.second;
    return other.runtime != nullptr && other.runtime->immutable &&
           (other.view() == nullptr || other.view()->span().overlaps(view.span()));
  };
  return !context.operand().provenance.must_not_write &&
         std::ranges::none_of(context.execution.handles(), relies_on_it);
}

// A library may give a tensor new storage when it is written, as copy-on-write does. If this one
// has new storage, it must hold `expected` there, and the old memory must not have changed.
bool follow_to_new_storage(StepContext& context, Handle& handle, const Contents& expected) {
  const auto now = context.call([&] { return handle.held->describe(); });
  if (now && now->address == handle.view()->address) return false;
  handle.shadow.reset();
  handle.provenance.origin = context.index;
  if (now) start_shadow(handle, *now);
  expect_contents(handle, expected, context.step);
  return true;
}

// `expected` is what the operand held before the write.
bool has_moved_storage(StepContext& context, Contents expected, Number value) {
  Handle& target = context.operand();
  const TensorView before = *target.view();
  // In elements that overlap, what a write leaves depends on whether they were separated first.
  const std::vector<uintptr_t> addresses = before.addresses();
  const bool last_only = context.step.get<WriteTo>() == WriteTo::last;
  for (size_t i = 0; i < addresses.size(); ++i) {
    const auto distance = std::abs(int64_t(addresses[i] - addresses.back()));
    if (distance < before.dtype->size) expected.values[i] = kUnknown;
  }
  std::ranges::fill(std::span(expected.values).last(last_only ? 1 : addresses.size()), value);
  if (!follow_to_new_storage(context, target, expected)) return false;

  // Two handles may be one array, as after `recall`.
  std::vector<std::shared_ptr<Handle>> alike;
  for (const auto& [id, handle] : context.execution.handles()) {
    const bool is_alike = handle->sort == Sort::tensor && handle->runtime == target.runtime &&
                          handle->view() != nullptr && *handle->view() == before;
    if (is_alike) alike.push_back(handle);
    if (handle->shadow || handle.get() != &target) handle->last_values.reset();
  }
  for (const auto& handle : alike) follow_to_new_storage(context, *handle, expected);
  return true;
}

void write(StepContext& context) {
  const TensorView view = context.usable_view();
  Handle& target = context.operand();
  if (!view.dtype->is_number() || view.count() == 0) throw StepContext::Skip{"it has no numbers"};
  // A tensor that says it is read-only is tried all the same: it must refuse.
  if (!view.read_only && !may_be_written(context, view))
    throw StepContext::Skip{"its memory is read-only"};
  context.blame_on(*target.runtime, "kernel");
  context.add_traits_of(target);
  const int64_t last_only = context.step.get<WriteTo>() == WriteTo::last;
  const Number value = small_value(*view.dtype, context.step.number("value"));
  // NumPy, PyTorch and our own runtime promise to write in place.
  const auto before = target.runtime->is_dependable ? std::nullopt : target.contents();
  context.attempt([&] {
    const Execution::PausedAudits paused(context.execution);
    target.runtime->apply(target.held.get(),
                          {Op::write, "write", {last_only, int64_t(value.real())}});
  });
  if (before && has_moved_storage(context, *before, value)) return;
  if (view.read_only) {
    throw Violation{Kind::protocol, "read-only-lost", "a read-only tensor accepted a write"}
        .shown_by(assertion::kRefused);
  }
  std::vector<uintptr_t> written = view.addresses();
  std::vector<Number> values = read_contents(view).values;
  if (last_only != 0) {
    written = {written.back()};
    values = {values.back()};
  } else if (view.has_straddling_elements()) {
    // Each store changes part of a neighbour, so the result depends on the library's order.
    std::ranges::fill(values, kUnknown);
  }
  if (const auto what = difference(values, std::vector(values.size(), value))) {
    Contents expected = {view.dtype, view.shape, std::vector(view.count(), kUnknown)};
    std::ranges::fill(std::span(expected.values).last(values.size()), value);
    transcript::note_expected(expected);
    throw Violation{Kind::wrong_value, "wrong-values", "after `write`, " + *what}.shown_by(
        assertion::kExpectedValues);
  }
  for (const auto& [id, handle] : context.execution.handles()) {
    handle->last_values.reset();
    if (handle->shadow && handle->view()->span().overlaps(view.span())) {
      handle->shadow->accept_write(written, view.dtype->size);
    }
  }
}

}  // namespace

std::span<const StepHandler> write_steps() {
  static constexpr StepHandler kSteps[] = {{Op::write, write}};
  return kSteps;
}

}  // namespace tensorsan
