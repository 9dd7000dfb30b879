#include <thread>

#include "core/support/format.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/results.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {
namespace {

// As when a frame's locals die while an exception passes through it.
bool survives_exception(std::shared_ptr<Handle>& handle) {
  const py::Gil gil;
  PyErr_SetString(PyExc_KeyError, "in flight");
  handle.reset();
  const bool intact = PyErr_Occurred() == PyExc_KeyError;
  PyErr_Clear();
  return intact;
}

void drop(StepContext& context) {
  context.operands.clear();
  release(context, context.execution.take(context.step.operands[0]), context.step.get<DropMode>());
}

void cycle(StepContext& context) {
  std::shared_ptr<Handle> handle = context.execution.take(context.step.operands[0]);
  context.blame_on_exchanges(*handle);
  context.execution.add_garbage(context.blame);
  context.call([&] {
    const py::Gil gil;
    // The collector cannot see into a C++ holder, so a callable carries it.
    const Held& held = handle->held;
    py::support("leave_in_cycle")(held->python() != nullptr
                                      ? py::Ref::borrow(held->python())
                                      : py::function([held](const auto&) { return py::none(); }));
    handle.reset();
  });
}

void check_tag(StepContext& context, const Handle& handle, int64_t with_weak_reference) {
  const std::string lost = context.call([&] {
    const py::Gil gil;
    const py::Ref object = py::Ref::borrow(handle.held->python());
    return py::support("lost_tag")(object, with_weak_reference).string();
  });
  if (lost.empty()) return;
  context.blame = {{context.state.site(*handle.runtime, "collect")}, {}};
  throw Violation{Kind::wrong_value, "state-lost",
                  text("garbage collection cleared the {} of a tensor that was still alive", lost)}
      .shown_by("expect('what the collector cleared', last, '')");
}

void collect(StepContext& context) {
  const Step& step = context.step;
  context.blame.add(context.execution.blame_of_garbage());
  context.call([&] {
    const py::Gil gil;
    py::support("collect")(step.number("generation"), step.number("churn"), step.number("walk"));
  });
  for (const auto& [id, handle] : context.execution.handles()) {
    if (handle->sort == Sort::tensor && handle->provenance.tagged)
      context.operands.push_back(handle);
  }
  for (const auto& handle : context.operands) check_tag(context, *handle, 1);
}

py::Ref python_operand(const StepContext& context, size_t which = 0) {
  return py::Ref::borrow(context.operand(which).held->python());
}

void require_python(const StepContext& context) {
  if (context.operand().held->python() == nullptr)
    throw StepContext::Skip{"its operand is not a Python object"};
}

void tag(StepContext& context) {
  require_python(context);
  context.call([&] {
    const py::Gil gil;
    py::support("tag")(python_operand(context));
  });
  context.operand().provenance.tagged = true;
}

// A keeper is a callable that gives the object back.
void keep(StepContext& context) {
  require_python(context);
  Handle& kept = context.operand();
  const Keeper by = context.step.get<Keeper>();
  Runtime* named = context.state.find_runtime(word_of(by));
  Runtime& keeper = named != nullptr ? *named : *kept.runtime;
  if (by != Keeper::finalizer) {
    context.require(keeper, "keep");
    context.blame_on(keeper, "keep");
    context.add_traits_of(kept);
  }
  Held token = context.attempt([&]() -> Held {
    if (by != Keeper::finalizer)
      return keeper.apply(kept.held.get(), Request::of(context.step, {word_of(by)}));
    const py::Gil gil;
    return std::make_shared<PythonObject>(py::support("resurrect_later")(python_operand(context)));
  });
  context.make(std::move(token), kept.runtime, kept.provenance).last_values = kept.contents();
}

void recall(StepContext& context) {
  Handle& token = context.operand();
  if (token.last_values) transcript::note_expected(*token.last_values);
  if (token.runtime == nullptr) throw StepContext::Skip{"its operand did not come from `keep`"};
  context.blame_on(*token.runtime, "keep");
  Held held = context.attempt(
      [&] { return token.runtime->apply(token.held.get(), Request::of(context.step)); });
  Handle& made = context.make(std::move(held), token.runtime, token.provenance);
  // A finalizer runs after weak references are cleared, so only the attribute must last.
  if (std::exchange(made.provenance.tagged, false)) check_tag(context, made, 0);
  context.observe_result();
  if (token.last_values && !made.provenance.written_by_autograd)
    expect_contents(made, *token.last_values, context.step);
}

void callback(StepContext& context) {
  const auto run_body = [self = context.execution.self(),
                         id = context.step.result](const std::vector<py::Ref>& arguments) {
    const py::Ref argument = arguments.empty() ? py::Ref() : arguments[0];
    if (*self != nullptr && (*self)->run_body(id, argument)) {
      throw Refusal{"ArithmeticError", "raised by a `raise` step"};
    }
    return py::none();
  };
  Held held = context.call([&] {
    const py::Gil gil;
    return std::make_shared<PythonObject>(py::function(run_body));
  });
  context.make(std::move(held), nullptr, {});
}

void finalize(StepContext& context) {
  require_python(context);
  context.call([&] {
    const py::Gil gil;
    py::support("on_death")(python_operand(context), python_operand(context, 1));
  });
}

void raise(StepContext& context) {
  if (context.step.body_of == kNoHandle) return;
  transcript::native("raise");
  context.execution.raise_from_body();
}

}  // namespace

void release(StepContext& context, std::shared_ptr<Handle> handle, DropMode how) {
  context.blame_on_exchanges(*handle);
  if (context.blame.sites.empty() && handle->runtime != nullptr)
    context.blame_on(*handle->runtime, "drop");
  for (const std::string_view quirk : handle->provenance.quirks) context.blame.add_trait(quirk);
  if (how != DropMode::plain)
    context.blame.add_trait(how == DropMode::raising ? "exception-pending" : "without-gil");
  const auto in_transcript = transcript::native("release", handle->held, word_of(how));
  const auto let_go = [&] {
    if (handle.use_count() == 1 && handle->sort == Sort::tensor) handle->held->release_natively();
    handle.reset();
  };
  const bool intact = context.call([&] {
    if (how == DropMode::raising) return survives_exception(handle);
    if (how == DropMode::plain) {
      handle.reset();
    } else if (const py::WithoutGil unlocked;
               how == DropMode::thread && !context.position.scheduler) {
      std::jthread(let_go).join();
    } else {
      let_go();
    }
    return true;
  });
  if (!intact) {
    throw Violation{Kind::protocol, "exception-lost",
                    "a pending exception was lost or replaced when an object was released"};
  }
}

std::span<const StepHandler> lifetime_steps() {
  static constexpr StepHandler kSteps[] = {
      {Op::drop, drop},         {Op::cycle, cycle},       {Op::collect, collect},
      {Op::tag, tag},           {Op::keep, keep},         {Op::recall, recall},
      {Op::callback, callback}, {Op::finalize, finalize}, {Op::raise, raise}};
  return kSteps;
}

}  // namespace tensorsan
