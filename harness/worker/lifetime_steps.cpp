#include <thread>

#include "support/format.hpp"
#include "worker/checks.hpp"
#include "worker/steps.hpp"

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

void drop(Turn& turn) {
  turn.operands.clear();
  release(turn, turn.execution.take(turn.step.operands[0]), turn.step.word("how"));
}

void cycle(Turn& turn) {
  std::shared_ptr<Handle> handle = turn.execution.take(turn.step.operands[0]);
  turn.accuse_links(*handle);
  turn.execution.garbage.add(turn.blame);
  turn.call([&] {
    const py::Gil gil;
    // The collector cannot see into a C++ holder, so a callable carries it.
    const Held& held = handle->held;
    py::support("bury")(held->python() != nullptr
                            ? py::Ref::borrow(held->python())
                            : py::function([held](const auto&) { return py::none(); }));
    handle.reset();
  });
}

void check_tag(Turn& turn, const Handle& handle, int64_t with_weak_reference) {
  const std::string lost = turn.call([&] {
    const py::Gil gil;
    const py::Ref object = py::Ref::borrow(handle.held->python());
    return py::support("lost_tag")(object, with_weak_reference).string();
  });
  if (lost.empty()) return;
  turn.blame = {{turn.stage.site(*handle.runtime, "collect")}, {}};
  throw Violation{Kind::wrong_value, "state-lost",
                  text("the collector took the {} of a tensor that was still alive", lost)};
}

void collect(Turn& turn) {
  const Step& step = turn.step;
  turn.blame.add(turn.execution.garbage);
  turn.call([&] {
    const py::Gil gil;
    py::support("collect")(step.number("generation"), step.number("churn"), step.number("walk"));
  });
  for (const auto& [id, handle] : turn.execution.handles) {
    if (handle->sort == Sort::tensor && handle->heritage.tagged) turn.operands.push_back(handle);
  }
  for (const auto& handle : turn.operands) check_tag(turn, *handle, 1);
}

py::Ref python_operand(const Turn& turn, size_t which = 0) {
  return py::Ref::borrow(turn.operand(which).held->python());
}

void require_python(const Turn& turn) {
  if (turn.operand().held->python() == nullptr) throw Turn::Skip{"it is no Python object"};
}

void tag(Turn& turn) {
  require_python(turn);
  turn.call([&] {
    const py::Gil gil;
    py::support("tag")(python_operand(turn));
  });
  turn.operand().heritage.tagged = true;
}

// A keeper is a callable that gives the object back.
void keep(Turn& turn) {
  require_python(turn);
  Handle& kept = turn.operand();
  const std::string_view by = turn.step.word("by");
  Runtime* named = turn.stage.find_runtime(by);
  Runtime& keeper = named != nullptr ? *named : *kept.runtime;
  if (by != "finalizer") {
    turn.require(keeper, "keep");
    turn.accuse(keeper, "keep");
    turn.add_traits_of(kept);
  }
  Held token = turn.attempt([&]() -> Held {
    if (by != "finalizer") return keeper.apply(kept.held.get(), {"keep", {by}});
    const py::Gil gil;
    return std::make_shared<PythonObject>(py::support("resurrect_later")(python_operand(turn)));
  });
  turn.make(std::move(token), kept.runtime, kept.heritage).frozen = kept.contents();
}

void recall(Turn& turn) {
  Handle& token = turn.operand();
  if (token.runtime == nullptr) throw Turn::Skip{"it keeps nothing"};
  turn.accuse(*token.runtime, "keep");
  Held held = turn.attempt([&] { return token.runtime->apply(token.held.get(), {"recall"}); });
  Handle& made = turn.make(std::move(held), token.runtime, token.heritage);
  // A finalizer's turn comes after weak references are cleared, so only the attribute must last.
  if (std::exchange(made.heritage.tagged, false)) check_tag(turn, made, 0);
  observe_result(turn);
  if (token.frozen && !made.heritage.unsteady) expect_contents(made, *token.frozen, turn.step);
}

void callback(Turn& turn) {
  const auto run_body = [self = turn.execution.self,
                         id = turn.step.result](const std::vector<py::Ref>& arguments) {
    const py::Ref argument = arguments.empty() ? py::Ref() : arguments[0];
    if (*self != nullptr && (*self)->run_body(id, argument)) {
      throw Refusal{"ArithmeticError", "raised by a `raise` step"};
    }
    return py::none();
  };
  Held held = turn.call([&] {
    const py::Gil gil;
    return std::make_shared<PythonObject>(py::function(run_body));
  });
  turn.make(std::move(held), nullptr, {});
}

void finalize(Turn& turn) {
  require_python(turn);
  turn.call([&] {
    const py::Gil gil;
    py::support("on_death")(python_operand(turn), python_operand(turn, 1));
  });
}

void raise(Turn& turn) { turn.execution.is_raising = turn.step.body_of != kNoHandle; }

}  // namespace

void release(Turn& turn, std::shared_ptr<Handle> handle, std::string_view how) {
  turn.accuse_links(*handle);
  if (turn.blame.sites.empty() && handle->runtime != nullptr) turn.accuse(*handle->runtime, "drop");
  for (const std::string_view quirk : handle->heritage.quirks) turn.blame.add_trait(quirk);
  if (how != "plain") turn.blame.add_trait(how == "raising" ? "exception-pending" : "without-gil");
  const auto let_go = [&] {
    if (handle.use_count() == 1 && handle->sort == Sort::tensor) handle->held->release_natively();
    handle.reset();
  };
  const bool intact = turn.call([&] {
    if (how == "raising") return survives_exception(handle);
    if (how == "plain") {
      handle.reset();
    } else if (const py::WithoutGil unlocked; how == "thread" && !turn.position.conductor) {
      std::jthread(let_go).join();
    } else {
      let_go();
    }
    return true;
  });
  if (!intact) {
    throw Violation{Kind::protocol, "exception-lost",
                    "an exception in flight was lost or replaced when an object died"};
  }
}

std::span<const StepHandler> lifetime_steps() {
  static constexpr StepHandler kSteps[] = {
      {"drop", drop},         {"cycle", cycle},       {"collect", collect},
      {"tag", tag},           {"keep", keep},         {"recall", recall},
      {"callback", callback}, {"finalize", finalize}, {"raise", raise}};
  return kSteps;
}

}  // namespace tensorsan
