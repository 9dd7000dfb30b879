#include <algorithm>

#include "program/quirk.hpp"
#include "support/format.hpp"
#include "worker/checks.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

void create(Turn& turn) {
  Runtime& runtime = turn.named_runtime();
  const Step& step = turn.step;
  const DType& dtype = step.dtype();
  turn.require(runtime, "create");
  if (!contains(runtime.info.dtypes, &dtype)) throw Turn::Skip{"its runtime lacks the type"};
  turn.accuse(runtime, "create");
  const std::string bytes = pattern_bytes(dtype, element_count(step.shape), step.number("fill"));
  const auto values = TensorView::compact(uintptr_t(bytes.data()), dtype, step.shape);
  turn.must_work = runtime.is_dependable && values.rank() == 1 && dtype.name == "float32";
  Handle& made = turn.make(turn.attempt([&] { return runtime.create(step, bytes); }), &runtime, {});
  observe_result(turn);
  if (dtype.encoding == Encoding::pointer) return;
  Contents expected = read_contents(values);
  // Python's own buffers, and some libraries, hold flat data only.
  if (runtime.info.can("flat")) expected.shape = {values.count()};
  expect_contents(made, expected, step);
}

Handle& derive(Turn& turn, std::string_view action, const Request& request) {
  Handle& source = turn.operand();
  turn.accuse(*source.runtime, action);
  turn.add_traits_of(source);
  Held held = turn.attempt([&] { return source.runtime->apply(source.held.get(), request); });
  Handle& made = turn.make(std::move(held), source.runtime, source.heritage);
  made.heritage.tagged = false;
  observe_result(turn);
  return made;
}

void view(Turn& turn) {
  const TensorView source = turn.usable_view();
  const auto plan = plan_view(turn.step, source);
  if (!plan) throw Turn::Skip{"it does not apply to this tensor"};
  Handle& made = derive(turn, "view", {turn.step.name(), plan->arguments, &*plan});
  Contents expected = read_contents(plan->elements);
  expected.shape = plan->shape;
  expect_contents(made, expected, turn.step);
  if (made.view() == nullptr || plan->elements.count() == 0) return;
  if (!check_aliasing(made, plan->elements, turn.step)) {
    if (plan->may_copy || !made.runtime->is_dependable) return;
    throw Violation{Kind::wrong_value, "lost-aliasing",
                    text("`{}` made a copy, not a view", turn.step.name())};
  }
  if (plan->elements.read_only && !made.view()->read_only && !made.runtime->immutable) {
    throw Violation{Kind::protocol, "read-only-lost", "a view of a read-only tensor is writable"};
  }
}

void craft(Turn& turn) {
  turn.usable_view();
  const Quirk& quirk = all_quirks()[turn.step.number("quirk")];
  Handle& made = derive(turn, "view", {"craft", {quirk.name}});
  made.heritage.quirks.push_back(quirk.name);
  made.unreadable = quirk.unreadable;
}

void run_kernel(Turn& turn, const Request& request, const Contents& expected) {
  const Span source = turn.usable_view().span();
  Handle& made = derive(turn, "kernel", request);
  expect_contents(made, expected, turn.step);
  if (made.view() == nullptr || made.view()->span().overlaps(source)) return;
  const bool in_graph = made.heritage.in_graph;
  made.heritage = {};
  made.heritage.origin = turn.index;
  made.heritage.in_graph = in_graph;
}

void copy(Turn& turn) { run_kernel(turn, {"copy"}, read_contents(turn.usable_view())); }

void convert(Turn& turn) {
  const DType& dtype = turn.step.dtype();
  const TensorView& source = turn.usable_view();
  if (!contains(turn.operand().runtime->info.dtypes, &dtype)) throw Turn::Skip{"no such type"};
  if (!source.dtype->is_number()) turn.blame.add_trait("opaque-type");
  run_kernel(turn, {"convert", {dtype.name}}, converted(read_contents(source), dtype));
}

void compute(Turn& turn) {
  const Contents source = read_contents(turn.usable_view());
  if (!source.dtype->is_number()) throw Turn::Skip{"its elements are not numbers"};
  const std::string_view kernel = turn.step.word("kernel");
  run_kernel(turn, {"compute", {kernel}}, kernel == "sum" ? summed(source) : doubled(source));
}

void read(Turn& turn) {
  Handle& source = turn.operand();
  Runtime& runtime = *source.runtime;
  const bool as_text = turn.step.word("as") == "text";
  turn.require(runtime, as_text ? "show" : "read");
  const auto expected = source.contents();
  if (source.unreadable || (!as_text && expected && !expected->dtype->is_number())) {
    throw Turn::Skip{"its elements are not numbers"};
  }
  turn.accuse(runtime, "kernel");
  turn.add_traits_of(source);
  if (as_text) return turn.attempt([&] { runtime.apply(source.held.get(), {"show"}); });
  const auto values = turn.attempt([&] { return runtime.read(*source.held); });
  if (const auto what = expected ? difference(values, expected->values) : std::nullopt) {
    throw Violation{Kind::wrong_value, "wrong-values",
                    text("as {} reads its own tensor, {}", runtime.info.name, *what)};
  }
}

bool may_be_written(const Turn& turn, const TensorView& view) {
  const auto relies_on_it = [&](const auto& entry) {
    const Handle& other = *entry.second;
    return other.runtime != nullptr && other.runtime->immutable &&
           (other.view() == nullptr || other.view()->span().overlaps(view.span()));
  };
  return !turn.operand().heritage.must_not_write &&
         std::ranges::none_of(turn.execution.handles, relies_on_it);
}

void write(Turn& turn) {
  const TensorView view = turn.usable_view();
  Handle& target = turn.operand();
  if (!view.dtype->is_number() || view.count() == 0) throw Turn::Skip{"it has no numbers"};
  // A tensor that says it is read-only is tried all the same: it must refuse.
  if (!view.read_only && !may_be_written(turn, view)) throw Turn::Skip{"its memory is read-only"};
  turn.accuse(*target.runtime, "kernel");
  turn.add_traits_of(target);
  const int64_t last_only = turn.step.word("to") == "last";
  const Number value = small_value(*view.dtype, turn.step.number("value"));
  turn.attempt([&] {
    const Pause audits(turn.execution);
    target.runtime->apply(target.held.get(), {"write", {last_only, int64_t(value.real())}});
  });
  if (view.read_only) {
    throw Violation{Kind::protocol, "read-only-lost", "a read-only tensor accepted a write"};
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
    throw Violation{Kind::wrong_value, "wrong-values", "after `write`, " + *what};
  }
  for (const auto& [id, handle] : turn.execution.handles) {
    handle->frozen.reset();
    if (handle->shadow && handle->view()->span().overlaps(view.span())) {
      handle->shadow->accept_write(written, view.dtype->size);
    }
  }
}

}  // namespace

std::span<const StepHandler> tensor_steps() {
  static constexpr StepHandler kSteps[] = {
      {"create", create},  {"slice", view},     {"index", view},      {"flip", view},
      {"transpose", view}, {"broadcast", view}, {"reshape", view},    {"reinterpret", view},
      {"conjugate", view}, {"negate", view},    {"imag", view},       {"readonly", view},
      {"craft", craft},    {"copy", copy},      {"convert", convert}, {"compute", compute},
      {"read", read},      {"write", write}};
  return kSteps;
}

}  // namespace tensorsan
