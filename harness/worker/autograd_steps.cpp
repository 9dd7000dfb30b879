#include "worker/checks.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

Runtime& autograd_runtime(const Turn& turn) {
  for (const auto& runtime : turn.stage.runtimes) {
    if (runtime->info.can("backward")) return *runtime;
  }
  throw Turn::Skip{"no runtime has autograd"};
}

// Passes the step's operands and arguments to the adapter method of the same name.
Held pass_on(Turn& turn) {
  const Step& step = turn.step;
  Runtime& runtime = autograd_runtime(turn);
  turn.require(runtime, step.name());
  Handle& subject = turn.operand();
  if (subject.sort == Sort::tensor && subject.runtime != &runtime) throw Turn::Skip{"no autograd"};
  if (subject.sort == Sort::token && subject.runtime != nullptr) throw Turn::Skip{"not a hook"};
  Request request = {step.name()};
  if (turn.operands.size() > 1) request.other = turn.operand(1).held.get();
  for (const Parameter& parameter : step.operation->parameters) {
    // Autograd has one thread for the device, and the program's own steps may be on it.
    const bool busy = parameter.name == "device" && turn.execution.uses_autograd_thread;
    request.arguments.emplace_back(busy ? "no" : step.word(parameter.name));
  }
  turn.accuse(runtime, step.name());
  turn.add_traits_of(subject);
  turn.execution.has_handed_over = true;
  return turn.attempt([&] { return runtime.apply(subject.held.get(), request); });
}

// Autograd hands back saved tensors and gradients that other handles may hold already.
void join_relatives(const Turn& turn, Handle& made) {
  if (made.view() == nullptr || made.heritage.origin != turn.index) return;
  const Span span = made.view()->span();
  for (const auto& [id, handle] : turn.execution.handles) {
    if (handle->view() == nullptr || !handle->view()->span().overlaps(span)) continue;
    made.heritage.origin = handle->heritage.origin;
    // Whose storage it shares is unknown, so any crossing of this memory may lie behind it.
    for (const Link& link : handle->heritage.links) {
      if (!contains(made.heritage.links, link)) made.heritage.links.push_back(link);
    }
  }
}

Handle& graph_tensor(Turn& turn, Held held, Heritage heritage) {
  heritage.in_graph = true;
  heritage.tagged = false;
  Handle& made = turn.make(std::move(held), &autograd_runtime(turn), std::move(heritage));
  observe_result(turn);
  join_relatives(turn, made);
  return made;
}

void parameter(Turn& turn) {
  const TensorView source = turn.usable_view();
  Handle& made = graph_tensor(turn, pass_on(turn), turn.operand().heritage);
  expect_contents(made, read_contents(source), turn.step);
}

void forward(Turn& turn) {
  Heritage heritage;
  heritage.unsteady = true;
  graph_tensor(turn, pass_on(turn), heritage);
}

void vjp(Turn& turn) {
  const Contents expected = doubled(read_contents(turn.usable_view()));
  expect_contents(graph_tensor(turn, pass_on(turn), {}), expected, turn.step);
}

void token(Turn& turn) { turn.make(pass_on(turn), nullptr, {}); }

void no_result(Turn& turn) { pass_on(turn); }

void argument(Turn& turn) {
  if (turn.argument == nullptr || !*turn.argument) throw Turn::Skip{"there is no argument"};
  Runtime& runtime = autograd_runtime(turn);
  Held held = turn.call([&] {
    const py::Gil gil;
    PythonObject given(*turn.argument);
    return runtime.apply(&given, {"argument"});
  });
  Heritage heritage;
  heritage.unsteady = true;
  // It may be a saved parameter, whose other handles expect no write.
  heritage.must_not_write = true;
  graph_tensor(turn, std::move(held), heritage);
}

}  // namespace

std::span<const StepHandler> autograd_steps() {
  static constexpr StepHandler kSteps[] = {
      {"parameter", parameter}, {"forward", forward},  {"function", forward},
      {"backward", no_result},  {"gradient", forward}, {"vjp", vjp},
      {"hook", token},          {"scope", token},      {"unhook", no_result},
      {"inspect", no_result},   {"argument", argument}};
  return kSteps;
}

}  // namespace tensorsan
