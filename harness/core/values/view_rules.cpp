#include "core/values/view_rules.hpp"

#include <algorithm>
#include <map>

namespace tensorsan {
namespace {

// Each rule edits `plan.elements`, which starts as the source, and says whether it applies.
using Rule = bool (*)(const Step&, ViewPlan&);

int64_t axis_of(const Step& step, std::string_view name, const TensorView& view) {
  return step.number(name) % view.rank();
}

bool slice(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.rank() == 0) return false;
  const int64_t axis = axis_of(step, "axis", view);
  const int64_t stride = step.number("step");
  const int64_t start = std::min(step.number("start"), view.shape[axis]);
  const int64_t stop = std::min(view.shape[axis], start + step.number("limit") * stride);
  plan.arguments = {axis, start, stop, stride};
  view.shape[axis] = (stop - start + stride - 1) / stride;
  if (view.count() > 0) view.address += start * view.strides[axis];
  if (view.count() > 0 && view.shape[axis] > 1) view.strides[axis] *= stride;
  return true;
}

bool index(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.rank() == 0 || view.count() == 0) return false;
  const int64_t axis = axis_of(step, "axis", view);
  const int64_t at = step.number("at") % view.shape[axis];
  plan.arguments = {axis, at};
  view.address += at * view.strides[axis];
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return true;
}

bool flip(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.rank() == 0) return false;
  const int64_t axis = axis_of(step, "axis", view);
  plan.arguments = {axis};
  plan.may_copy = true;
  if (view.count() == 0 || view.shape[axis] == 1) return true;
  view.address += (view.shape[axis] - 1) * view.strides[axis];
  view.strides[axis] = -view.strides[axis];
  return true;
}

bool transpose(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.rank() < 2) return false;
  const int64_t first = axis_of(step, "axis", view);
  const int64_t second = axis_of(step, "with", view);
  plan.arguments = {first, second};
  std::swap(view.shape[first], view.shape[second]);
  std::swap(view.strides[first], view.strides[second]);
  return true;
}

bool broadcast(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  view.shape.insert(view.shape.begin(), step.number("count"));
  view.strides.insert(view.strides.begin(), 0);
  plan.arguments = {view.shape};
  return view.rank() <= kMaxRank && view.count() <= kMaxElements;
}

bool reshape(const Step& step, ViewPlan& plan) {
  const int64_t count = plan.elements.count();
  const int64_t rows = step.number("rows");
  plan.shape = rows > 0 && count % rows == 0 ? Shape{rows, count / rows} : Shape{count};
  plan.arguments = {plan.shape};
  plan.may_copy = true;
  return true;
}

bool reinterpret(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  const DType& from = *view.dtype;
  const DType& to = step.dtype();
  if (from.encoding == Encoding::pointer || to.encoding == Encoding::pointer) return false;
  if (view.conjugated || view.negated) return false;
  plan.arguments = {to.name};
  view.dtype = &to;
  if (to.size == from.size) return true;
  if (view.rank() == 0 || view.count() == 0) return false;
  const int64_t bytes = view.shape.back() * from.size;
  if (bytes % to.size != 0 || (view.shape.back() > 1 && view.strides.back() != from.size)) {
    return false;
  }
  view.shape.back() = bytes / to.size;
  view.strides.back() = to.size;
  return true;
}

bool conjugate(const Step&, ViewPlan& plan) {
  plan.elements.conjugated = !plan.elements.conjugated;
  plan.may_copy = true;
  return plan.elements.dtype->encoding == Encoding::complex;
}

bool negate(const Step&, ViewPlan& plan) {
  plan.elements.negated = !plan.elements.negated;
  plan.may_copy = true;
  const Encoding encoding = plan.elements.dtype->encoding;
  return encoding == Encoding::real || encoding == Encoding::complex;
}

bool imag(const Step&, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.dtype->encoding != Encoding::complex) return false;
  const int half = view.dtype->size / 2;
  view.dtype = &*std::ranges::find_if(all_dtypes(), [&](const DType& part) {
    return part.encoding == Encoding::real && part.size == half;
  });
  view.address += half;
  view.negated = view.negated != view.conjugated;
  view.conjugated = false;
  plan.may_copy = true;
  return true;
}

bool readonly(const Step&, ViewPlan& plan) {
  plan.elements.read_only = true;
  return true;
}

}  // namespace

std::optional<ViewPlan> plan_view(const Step& step, const TensorView& source) {
  static const std::map<std::string_view, Rule> rules = {
      {"slice", slice},         {"index", index},
      {"flip", flip},           {"transpose", transpose},
      {"broadcast", broadcast}, {"reshape", reshape},
      {"imag", imag},           {"reinterpret", reinterpret},
      {"conjugate", conjugate}, {"negate", negate},
      {"readonly", readonly}};
  ViewPlan plan = {{}, source, {}};
  if (!rules.at(step.name())(step, plan)) return std::nullopt;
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
