#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/program/printer.hpp"
#include "core/support/format.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/results.hpp"

namespace tensorsan {
namespace {

// A handle on the same memory as the owner, as it was before the change and is after.
struct Alias {
  std::shared_ptr<Handle> handle;
  std::optional<TensorView> before;
  std::optional<Contents> contents;
  std::optional<TensorView> after = {};

  bool has_moved() const { return before && (!after || after->address != before->address); }
};

// An owner that pins its exports would have refused, so a consumer must have let go of its pin.
// Any other owner broke the promise that it made when it exported.
Blame blame_for_orphan(StepContext& context, const Handle& victim) {
  const Handle& owner = context.operand();
  Blame blame;
  if (!owner.runtime->pins_exports) blame.sites = context.blame.sites;
  for (const auto& [one, other] : {std::pair(&victim, &owner), {&owner, &victim}}) {
    for (const Link& link : one->provenance.links) {
      if (contains(other->provenance.links, link)) continue;
      if (owner.runtime->pins_exports) {
        blame.add_site(link.importer);
      } else {
        blame.add_trait(context.state.trait("via", link.route));
      }
    }
  }
  return blame;
}

void describe_again(StepContext& context, std::vector<Alias>& aliases) {
  context.call([&] {
    for (Alias& alias : aliases) {
      const Handle& handle = *alias.handle;
      alias.after = alias.before;
      if (handle.sort != Sort::tensor || !handle.runtime->describes_freely) continue;
      try {
        alias.after = handle.held->describe();
      } catch (const Refusal&) {
        alias.after.reset();
      }
    }
  });
}

void check_unchanged(const StepContext& context, const Alias& owner) {
  if (owner.after == owner.before) return;
  const bool grew = owner.after && owner.after->count() > owner.before->count();
  throw Violation{grew ? Kind::out_of_bounds : Kind::wrong_value, "refused-but-changed",
                  text("a refused `{}` still changed the tensor{}", context.step.name(),
                       grew ? ", which now claims more elements than it has memory for" : "")}
      .shown_by(
          "expect('the shape after the refusal', shape(subject), before(shape(subject)))\n"
          "expect('the address after the refusal', address(subject), before(address(subject)))");
}

// An owner refuses with BufferError while it counts an export. In a program that is this plain,
// nothing but a live handle can hold one.
void check_not_pinned(StepContext& context, const Refusal& refusal) {
  const auto is_plain = [](const Step& step) {
    const bool is_ours = step.is(Op::share) && step.runtime == "native";
    return step.thread == Thread::main && (is_ours || step.is(Op::create) || step.is(Op::drop) ||
                                           step.operation->group == Group::owner_change);
  };
  // A share by a route that the owner lacks is skipped.
  const auto has_exported = [&](const Step& step) {
    return step.is(Op::share) &&
           context.operand().runtime->info.offers.contains(route_of(step.get<Via>()).offer);
  };
  const std::vector<Step>& steps = context.execution.program().steps;
  if (refusal.type != "BufferError" || context.execution.handles().size() > 1 ||
      !std::ranges::all_of(steps, is_plain) ||
      std::ranges::none_of(std::span(steps).first(context.index), has_exported)) {
    return;
  }
  throw Violation{
      Kind::leak, "still-exported",
      text("`{}` raised BufferError, though every export has been released", context.step.name())}
      .shown_by("expect('the exception', repr(error), None)");
}

void update_model(StepContext& context, Alias& alias, const Alias& owner) {
  Handle& handle = *alias.handle;
  // Two handles may be one tensor, as when libtorch holds what Python holds.
  const bool is_owner =
      &alias == &owner ||
      (alias.before == owner.before && alias.after == owner.after && alias.after != alias.before);
  if (!is_owner && alias.after == alias.before) return;
  handle.shadow.reset();
  if (!alias.after) return;
  const std::string_view name = context.step.name();
  if (!is_owner && !alias.has_moved()) {
    throw Violation{Kind::wrong_value, "wrong-shape",
                    text("`{}` changed the shape or strides of another tensor", name)};
  }
  start_shadow(handle, *alias.after);

  if (!alias.contents || (is_owner && !context.step.is(Op::move) && !context.step.is(Op::relayout)))
    return;
  if (is_owner) alias.contents->shape = alias.after->shape;
  expect_contents(handle, *alias.contents, context.step);
}

void change_owner(StepContext& context) {
  context.usable_view();
  Handle& owner = context.operand();
  // The allocation cap does not count shared memory, and a move takes the gaps between the elements
  // along.
  if (context.step.is(Op::move) && contains(owner.provenance.quirks, kHugeTrait)) {
    throw StepContext::Skip{"its storage is huge"};
  }
  context.blame_on(*owner.runtime, context.step.name());
  context.add_traits_of(owner);
  std::vector<Alias> aliases = {{context.operands[0], *owner.view(), owner.contents()}};
  for (const auto& [id, handle] : context.execution.handles()) {
    if (handle.get() == &owner || handle->view() == nullptr) continue;
    if (handle->provenance.origin != owner.provenance.origin) continue;
    aliases.push_back({handle, *handle->view(), handle->contents()});
  }

  Request request = Request::of(context.step);
  if (request.op == Op::resize) request.arguments = {context.step.number("count")};
  // A crash may be in the deleter of what the owner lets go; anything else is the owner's doing.
  const auto own_sites = context.blame.sites;
  context.blame_on_exchanges(owner);
  try {
    context.attempt([&] {
      const Execution::PausedAudits paused(context.execution);
      owner.runtime->apply(owner.held.get(), request);
    });
  } catch (const Refusal& refusal) {
    describe_again(context, aliases);
    context.blame = {own_sites, {}};
    check_unchanged(context, aliases.front());
    check_not_pinned(context, refusal);
    throw;
  }
  describe_again(context, aliases);
  context.blame.sites = own_sites;
  context.owner_blame = Blame{own_sites, {}};
  for (Alias& alias : aliases) {
    update_model(context, alias, aliases.front());
    Handle& handle = *alias.handle;
    if (request.op == Op::move) handle.provenance.quirks.emplace_back("after-move");
    if (alias.has_moved() || alias.after != alias.before) continue;
    // Its memory may be kept by someone else for now, and be freed only by a later drop.
    const Blame blame = blame_for_orphan(context, handle);
    const bool is_orphaned = aliases.front().has_moved() || request.op != Op::relayout;
    if (is_orphaned && !handle.provenance.orphaned_by) handle.provenance.orphaned_by = blame;
    if (is_orphaned) handle.provenance.orphaned_by->add(blame);
  }
}

}  // namespace

std::span<const StepHandler> owner_steps() {
  static constexpr StepHandler kSteps[] = {{Op::resize, change_owner},
                                           {Op::replace, change_owner},
                                           {Op::move, change_owner},
                                           {Op::relayout, change_owner},
                                           {Op::close, change_owner}};
  return kSteps;
}

}  // namespace tensorsan
