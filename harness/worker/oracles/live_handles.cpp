#include "worker/oracles/live_handles.hpp"

#include "core/support/format.hpp"
#include "worker/oracles/results.hpp"
#include "worker/transcript/assertions.hpp"

namespace tensorsan {
namespace {

bool may_free_memory(const AfterStep& now) {
  const Op op = now.step.op();
  return now.changed_an_owner || op == Op::drop || op == Op::collect || op == Op::gc;
}

void inspect(const AfterStep& now, Handle& handle) {
  if (handle.object_memory && handle.object_memory->condition() == Condition::freed) {
    throw Violation{Kind::refcount, "object-freed",
                    "a Python object was freed while a reference to it was still held",
                    handle.object_memory->span().begin}
        .shown_by(assertion::kValuesUnchanged);
  }
  handle.held->verify();
  if (!handle.shadow) return;
  if (handle.shadow->condition() != Condition::live)
    require_live(*handle.shadow, "a live " + label_of(handle));
  const auto changed = handle.shadow->first_change();
  if (!changed) return;
  if (handle.provenance.written_by_autograd) return handle.shadow->accept_everything();
  // Without ASan, a free shows only in the bytes that the allocator overwrites.
  if (may_free_memory(now)) {
    throw Violation{Kind::use_after_free, "dangling-view",
                    text("a live {} points at memory that was freed or reused", label_of(handle)),
                    *changed}
        .shown_by(assertion::kValuesUnchanged);
  }
  throw Violation{
      Kind::wrong_value, "stray-write",
      text("the values of a live {} changed, though no step wrote to them", label_of(handle)),
      *changed}
      .shown_by(assertion::kValuesUnchanged);
}

void put_in_context(Violation& violation, const Step& step, int handle) {
  violation.title = text("after `{}`, {}", step.name(), violation.title);
  // A capsule that was renamed is no longer watched, so this one was not.
  if (step.is(Op::import_capsule) && handle == step.operands[0] &&
      violation.check == "struct-freed") {
    violation.title =
        "from_dlpack released the tensor but did not rename the capsule, so it is released twice";
    violation.assertion = assertion::kCapsuleRenamed;
  }
}

}  // namespace

std::optional<Objection> LiveHandles::after_step(const AfterStep& now) const {
  for (const auto& [id, handle] : now.handles) {
    try {
      inspect(now, *handle);
    } catch (Violation& violation) {
      put_in_context(violation, now.step, id);
      return Objection{std::move(violation), id};
    }
  }
  return std::nullopt;
}

}  // namespace tensorsan
