#include "core/values/view_rules.hpp"

namespace tensorsan {

std::optional<ViewPlan> plan_view(const Step& step, const TensorView& source) {
  ViewPlan plan = {{}, source, {}};
  if (!step.operation->view_rule(step, plan)) return std::nullopt;
  if (plan.shape.empty()) plan.shape = plan.elements.shape;
  return plan;
}

std::optional<TensorView> bytes_as(const TensorView& source, const DType& dtype, int64_t offset) {
  const int64_t bytes = source.count() * source.dtype->size;
  const bool pointers =
      source.dtype->encoding == Encoding::pointer || dtype.encoding == Encoding::pointer;
  if (pointers || !source.is_compact() || offset > bytes) return std::nullopt;
  return TensorView::compact(source.address + offset, dtype, {(bytes - offset) / dtype.size});
}

}  // namespace tensorsan
