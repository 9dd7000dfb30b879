// Views. A runtime that has a method of the operation's name is called with `plan.arguments`, and
// its result is compared with `plan.elements`.
#include <algorithm>
#include "core/operations/families.hpp"
#include "core/values/view_rules.hpp"

namespace tensorsan {
namespace {

int64_t axis_of(const Step& step, std::string_view name, const TensorView& view) {
  return step.number(name) % view.rank();
}

Parameter axis_parameter(std::string_view name, int fallback = 0) {
  return number_parameter(name, 0, kMaxRank - 1, fallback);
}

void draw_axis(Draft& draft, Step& step) { step.set("axis", draft.random.between(0, 3)); }

void draw_slice(Draft& draft, Step& step) {
  Random& random = draft.random;
  draw_axis(draft, step);
  step.set("start", random.between(0, 2)).set("step", random.pick({1, 1, 2, 3}));
  if (random.one_in(3)) step.set("limit", random.between(0, 4));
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

void draw_index(Draft& draft, Step& step) {
  draw_axis(draft, step);
  step.set("at", draft.random.between(0, 5));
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

void draw_two_axes(Draft& draft, Step& step) {
  draw_axis(draft, step);
  step.set("with", step.number("axis") + draft.random.pick({1, 1, 2}));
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

// The two axes give way to a last one that steps along both, as in NumPy and PyTorch.
bool diagonal(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  if (view.rank() < 2) return false;
  const int64_t first = axis_of(step, "axis", view);
  const int64_t second = axis_of(step, "with", view);
  if (first == second) return false;
  plan.arguments = {first, second};
  const int64_t length = std::min(view.shape[first], view.shape[second]);
  // A stride that is never used may be any number, and the sum of two such could overflow.
  const bool is_stepped = length > 1 && view.count() > 0;
  view.strides.push_back(view.strides[first] + (is_stepped ? view.strides[second] : 0));
  view.shape.push_back(length);
  for (const int64_t axis : {std::max(first, second), std::min(first, second)}) {
    view.shape.erase(view.shape.begin() + axis);
    view.strides.erase(view.strides.begin() + axis);
  }
  return true;
}

void draw_broadcast(Draft& draft, Step& step) {
  step.set("count", draft.random.pick({0, 1, 2, 2, 3}));
}

bool broadcast(const Step& step, ViewPlan& plan) {
  TensorView& view = plan.elements;
  view.shape.insert(view.shape.begin(), step.number("count"));
  view.strides.insert(view.strides.begin(), 0);
  plan.arguments = {view.shape};
  return view.rank() <= kMaxRank && view.count() <= kMaxElements;
}

void draw_reshape(Draft& draft, Step& step) { step.set("rows", draft.random.between(0, 4)); }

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

bool is_complex(const DraftHandle& handle) { return handle.dtype->encoding == Encoding::complex; }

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

// clang-format off
std::vector<Operation> view_operations() {
  using enum Sort;
  return {
    {.id = Op::view, .name = "slice",
     .summary = "View every `step`th element of an axis, at most `limit` of them.",
     .result = tensor, .operands = {tensor},
     .parameters = {axis_parameter("axis"), number_parameter("start", 0, kMaxElements, 0),
                    number_parameter("step", 1, 8, 1),
                    number_parameter("limit", 0, kMaxElements, kMaxElements)},
     .group = Group::view, .weight = 2, .draw = draw_slice, .view_rule = slice},
    {.id = Op::view, .name = "index", .summary = "View one position of an axis.", .result = tensor,
     .operands = {tensor},
     .parameters = {axis_parameter("axis"), number_parameter("at", 0, kMaxElements, 0)},
     .group = Group::view, .draw = draw_index, .view_rule = index},
    {.id = Op::view, .name = "flip", .summary = "Reverse an axis.", .result = tensor,
     .operands = {tensor},
     .parameters = {axis_parameter("axis")}, .group = Group::view, .draw = draw_axis,
     .view_rule = flip},
    {.id = Op::view, .name = "transpose", .summary = "Swap two axes.", .result = tensor,
     .operands = {tensor},
     .parameters = {axis_parameter("axis"), axis_parameter("with", 1)}, .group = Group::view,
     .weight = 2, .draw = draw_two_axes, .view_rule = transpose},
    {.id = Op::view, .name = "diagonal", .summary = "View the diagonal of two axes.",
     .result = tensor, .operands = {tensor},
     .parameters = {axis_parameter("axis"), axis_parameter("with", 1)}, .group = Group::view,
     .draw = draw_two_axes, .view_rule = diagonal},
    {.id = Op::view, .name = "broadcast", .summary = "Add a leading axis of stride 0.",
     .result = tensor, .operands = {tensor},
     .parameters = {number_parameter("count", 0, 16, 2)}, .group = Group::view,
     .draw = draw_broadcast, .view_rule = broadcast},
    {.id = Op::view, .name = "reshape",
     .summary = "Make it `rows` rows if that divides it, or else flat.", .result = tensor,
     .operands = {tensor},
     .parameters = {number_parameter("rows", 0, 16, 0)}, .group = Group::view,
     .draw = draw_reshape, .view_rule = reshape},
    {.id = Op::view, .name = "reinterpret", .summary = "View the same bytes as another type.",
     .result = tensor, .operands = {tensor},
     .parameters = {dtype_parameter()}, .group = Group::view, .draw = draw_dtype,
     .view_rule = reinterpret, .result_dtype = named_dtype},
    {.id = Op::view, .name = "conjugate", .summary = "Conjugate, lazily where the runtime can.",
     .result = tensor, .operands = {tensor}, .group = Group::view, .suits = is_complex,
     .view_rule = conjugate},
    {.id = Op::view, .name = "negate", .summary = "Negate, lazily where the runtime can.",
     .result = tensor, .operands = {tensor}, .group = Group::view, .view_rule = negate},
    {.id = Op::view, .name = "imag", .summary = "View the imaginary parts.", .result = tensor,
     .operands = {tensor}, .group = Group::view, .suits = is_complex, .view_rule = imag},
    {.id = Op::view, .name = "readonly", .summary = "Make a read-only view.", .result = tensor,
     .operands = {tensor}, .group = Group::view, .view_rule = readonly},
  };
}
// clang-format on

}  // namespace tensorsan
