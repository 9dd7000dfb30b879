#include "worker/executor/steps/locations.hpp"

#include "core/support/format.hpp"
#include "worker/oracles/results.hpp"

namespace tensorsan {
namespace {

// Nothing if the library cannot or will not.
std::optional<std::vector<Number>> read_by_library(StepContext& context, const DType* dtype) {
  Handle& made = *context.result;
  if (dtype == nullptr || !dtype->is_number() || !made.runtime->info.can("read")) return {};
  try {
    return context.call([&] { return made.runtime->read(*made.held); });
  } catch (const Refusal&) {
    return {};
  }
}

}  // namespace

void locate_result(StepContext& context, const Contents& expected, bool is_strided) {
  Handle& made = *context.result;
  const auto is_export_at_fault = [&] {
    if (!made.runtime->is_located_by_export) return false;
    const auto values = read_by_library(context, expected.dtype);
    return values && !difference(*values, expected.values);
  };
  try {
    context.observe_result();
    if (made.view() == nullptr || !made.runtime->is_located_by_export ||
        !difference(read_contents(*made.view()).values, expected.values) || !is_export_at_fault()) {
      return;
    }
  } catch (const Violation& violation) {
    if (violation.check != "past-buffer" || !is_export_at_fault()) throw;
  }
  made.shadow.reset();
  if (is_strided) made.provenance.quirks.emplace_back("strided");
}

void check_element_size(StepContext& context, const TensorView& sent) {
  const Handle& made = *context.result;
  if (made.view() != nullptr || context.skips_locating() || sent.count() == 0) return;
  const auto arrived = context.call([&] { return made.held->describe_unnamed(); });
  const int64_t size = sent.dtype->size;
  if (!arrived || arrived->address != sent.address || arrived->shape != sent.shape ||
      arrived->element_size <= size) {
    return;
  }
  throw Violation{Kind::out_of_bounds, "wrong-dtype",
                  text("after `{}`, the same memory has elements of {} bytes, not {}",
                       context.step.name(), arrived->element_size, size)}
      .shown_by(text("expect('the size of an element', subject.itemsize, {})", size));
}

void check_by_reading(StepContext& context) {
  const Handle& made = *context.result;
  if (!made.last_values) return;
  if (const auto values = read_by_library(context, made.last_values->dtype))
    check_values_read(made, *values);
}

}  // namespace tensorsan
