#include "worker/executor/checks.hpp"

#include "core/program/printer.hpp"
#include "core/support/format.hpp"
#include "worker/protocols/dlpack/producer.hpp"

namespace tensorsan {
namespace {

[[noreturn]] void wrong(std::string_view check, const Step& step, const std::string& what) {
  throw Violation{Kind::wrong_value, check, text("after `{}`, {}", step.name(), what)};
}

void require_live(const Shadow& shadow, const std::string& who) {
  const uintptr_t address = shadow.view().span().begin;
  if (shadow.condition() == Condition::freed) {
    throw Violation{Kind::use_after_free, "dangling-view", who + " points at freed memory",
                    address};
  }
  if (shadow.condition() == Condition::out_of_bounds) {
    throw Violation{Kind::out_of_bounds, "past-buffer", who + " reaches past its buffer", address};
  }
}

std::string label_of(const Handle& handle) {
  return text("a live {} {}", handle.runtime->info.name, name_of(handle.sort));
}

void inspect(const StepContext& context, Handle& handle) {
  if (handle.object_memory && handle.object_memory->condition() == Condition::freed) {
    throw Violation{Kind::refcount, "object-freed",
                    "a Python object was freed while a reference to it was still held",
                    handle.object_memory->span().begin};
  }
  handle.held->verify();
  if (!handle.shadow) return;
  if (handle.shadow->condition() != Condition::live) require_live(*handle.shadow, label_of(handle));
  const auto changed = handle.shadow->first_change();
  if (!changed) return;
  if (handle.provenance.unsteady) return handle.shadow->accept_everything();
  // Without ASan, a free shows only as the allocator's scribbling.
  const Op op = context.step.op();
  if (context.owner_blame || op == Op::drop || op == Op::collect || op == Op::gc) {
    throw Violation{Kind::use_after_free, "dangling-view",
                    label_of(handle) + " points at memory that was freed or reused", *changed};
  }
  throw Violation{Kind::wrong_value, "stray-write",
                  text("`{}` changed memory that {} sees", context.step.name(), label_of(handle)),
                  *changed};
}

Blame blame_for(StepContext& context, const Handle& victim, const Violation& violation) {
  if (violation.kind == Kind::wrong_value) return context.blame;
  if (context.owner_blame && violation.check != "dangling-view") return *context.owner_blame;
  if (victim.provenance.orphaned_by) return *victim.provenance.orphaned_by;
  if (context.owner_blame) return *context.owner_blame;
  context.accuse_links(victim);
  return context.blame;
}

}  // namespace

void start_shadow(Handle& handle, const TensorView& view) {
  if (!view.is_plausible()) {
    throw Violation{Kind::out_of_bounds, "past-buffer",
                    label_of(handle) + " has an impossible shape or strides"};
  }
  if (handle.shadow.emplace(view).condition() == Condition::live) return;
  const Shadow broken = *std::exchange(handle.shadow, std::nullopt);
  require_live(broken, text("a new {} {}", handle.runtime->info.name, name_of(handle.sort)));
}

void observe_result(StepContext& context) {
  Handle& handle = *context.result;
  const auto view = context.call([&] {
    if (PyObject* object = handle.held->python();
        object != nullptr && !context.position.conductor) {
      const py::Gil gil;
      context.state.watch_type_of(object);
    }
    return handle.held->describe();
  });
  if (view) start_shadow(handle, *view);
}

void expect_contents(Handle& handle, const Contents& expected, const Step& step) {
  const TensorView* view = handle.view();
  if (view == nullptr) {
    if (expected.dtype != nullptr) handle.frozen = expected;
    return;
  }
  if (expected.dtype != nullptr && view->dtype != expected.dtype) {
    wrong("wrong-dtype", step,
          text("the type is {}, not {}", view->dtype->name, expected.dtype->name));
  }
  if (view->shape != expected.shape) {
    wrong("wrong-shape", step,
          text("the shape is {}, not {}", to_text(view->shape), to_text(expected.shape)));
  }
  if (const auto what = difference(read_contents(*view).values, expected.values)) {
    wrong("wrong-values", step, *what);
  }
}

bool check_aliasing(const Handle& result, const TensorView& elements, const Step& step) {
  if (result.view() == nullptr || !result.view()->span().overlaps(elements.span())) return false;
  const TensorView& view = *result.view();
  const bool is_alike = view.address == elements.address && view.shape == elements.shape &&
                        view.strides == elements.strides;
  if (!is_alike && view.addresses() != elements.addresses()) {
    wrong("wrong-values", step, "the result is on the right memory but the wrong elements");
  }
  return true;
}

void audit(StepContext& context) {
  Execution& execution = context.execution;
  if (execution.failure || execution.changes_in_flight > 0) return;
  if (const auto misuse = ledger::take_misuse())
    return execution.fail(*misuse, context.blame, context.index);
  for (const auto& [id, handle] : execution.handles) {
    try {
      inspect(context, *handle);
    } catch (Violation& violation) {
      violation.title += text(" after `{}`", context.step.name());
      execution.fail(violation, blame_for(context, *handle, violation), context.index,
                     handle->provenance.origin);
      execution.failure->places.push_back(Place::held_by(id));
      return;
    }
  }
}

}  // namespace tensorsan
