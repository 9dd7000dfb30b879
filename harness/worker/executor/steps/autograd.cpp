#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/results.hpp"

namespace tensorsan {
namespace {

Runtime& autograd_runtime(const StepContext& context) {
  for (const auto& runtime : context.state.runtimes) {
    if (runtime->info.can("backward")) return *runtime;
  }
  throw StepContext::Skip{"no runtime has autograd"};
}

// Passes the step's operands and arguments to the adapter method of the same name.
Held pass_on(StepContext& context) {
  const Step& step = context.step;
  Runtime& runtime = autograd_runtime(context);
  context.require(runtime, step.name());
  Handle& subject = context.operand();
  if (subject.sort == Sort::tensor && subject.runtime != &runtime)
    throw StepContext::Skip{"its operand's runtime has no autograd"};
  if (subject.sort == Sort::token && subject.runtime != nullptr)
    throw StepContext::Skip{"its operand is not a hook"};
  Request request = Request::of(step);
  if (context.operands.size() > 1) request.other = context.operand(1).held.get();
  for (const Parameter& parameter : step.operation->parameters) {
    // Autograd has one thread for the device, and the program's own steps may be on it.
    const bool busy = parameter.name == "device" && context.execution.uses_autograd_thread();
    request.arguments.emplace_back(busy ? "no" : step.word(parameter.name));
  }
  context.blame_on(runtime, step.name());
  context.add_traits_of(subject);
  context.execution.watch_callback_references();
  return context.attempt([&] { return runtime.apply(subject.held.get(), request); });
}

// Autograd hands back saved tensors and gradients that other handles may hold already.
void inherit_from_aliases(const StepContext& context, Handle& made) {
  if (made.view() == nullptr || made.provenance.origin != context.index) return;
  const Span span = made.view()->span();
  for (const auto& [id, handle] : context.execution.handles()) {
    if (handle->view() == nullptr || !handle->view()->span().overlaps(span)) continue;
    made.provenance.origin = handle->provenance.origin;
    // Whose storage it shares is unknown, so any crossing of this memory may lie behind it.
    for (const Link& link : handle->provenance.links) {
      if (!contains(made.provenance.links, link)) made.provenance.links.push_back(link);
    }
  }
}

Handle& graph_tensor(StepContext& context, Held held, Provenance provenance) {
  provenance.in_graph = true;
  provenance.tagged = false;
  Handle& made = context.make(std::move(held), &autograd_runtime(context), std::move(provenance));
  context.observe_result();
  inherit_from_aliases(context, made);
  return made;
}

void parameter(StepContext& context) {
  const TensorView source = context.usable_view();
  Handle& made = graph_tensor(context, pass_on(context), context.operand().provenance);
  expect_contents(made, read_contents(source), context.step);
}

void forward(StepContext& context) {
  Provenance provenance;
  provenance.written_by_autograd = true;
  graph_tensor(context, pass_on(context), provenance);
}

void vjp(StepContext& context) {
  const Contents expected = doubled(read_contents(context.usable_view()));
  expect_contents(graph_tensor(context, pass_on(context), {}), expected, context.step);
}

void token(StepContext& context) { context.make(pass_on(context), nullptr, {}); }

void no_result(StepContext& context) { pass_on(context); }

void argument(StepContext& context) {
  if (context.argument == nullptr || !*context.argument)
    throw StepContext::Skip{"there is no argument"};
  Runtime& runtime = autograd_runtime(context);
  Held held = context.call([&] {
    const py::Gil gil;
    PythonObject given(*context.argument);
    return runtime.apply(&given, Request::of(context.step));
  });
  Provenance provenance;
  provenance.written_by_autograd = true;
  // It may be a saved parameter, whose other handles expect no write.
  provenance.must_not_write = true;
  graph_tensor(context, std::move(held), provenance);
}

}  // namespace

std::span<const StepHandler> autograd_steps() {
  static constexpr StepHandler kSteps[] = {
      {Op::parameter, parameter}, {Op::forward, forward},  {Op::function, forward},
      {Op::backward, no_result},  {Op::gradient, forward}, {Op::vjp, vjp},
      {Op::hook, token},          {Op::scope, token},      {Op::unhook, no_result},
      {Op::inspect, no_result},   {Op::argument, argument}};
  return kSteps;
}

}  // namespace tensorsan
