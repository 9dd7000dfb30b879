// Letting go of objects, collectors, callbacks, and the end of the process.
#include "core/operations/families.hpp"

namespace tensorsan {
namespace {

void draw_drop(Draft& draft, Step& step) {
  using enum DropMode;
  step.set(draft.random.pick(
      {plain, plain, plain, plain, plain, plain, nogil, nogil, raising, raising, thread}));
}

void draw_collect(Draft& draft, Step& step) {
  Random& random = draft.random;
  step.set("generation", random.pick({0, 1, 2, 2}));
  step.set("churn", random.one_in(8)).set("walk", random.one_in(8));
}

void draw_gc(Draft& draft, Step& step) {
  Random& random = draft.random;
  // A full collection costs as much as a hundred other steps.
  step.set("full", random.one_in(16)).set("churn", random.one_in(2)).set("nogil", random.one_in(2));
}

void draw_keep(Draft& draft, Step& step) { step.set(draw_choice<Keeper>(draft.random)); }

void draw_exit(Draft& draft, Step& step) { step.set("threads", draft.random.one_in(3)); }

}  // namespace

// clang-format off
std::vector<Operation> lifetime_operations() {
  using enum Sort;
  return {
    {.id = Op::drop, .name = "drop", .summary = "Let go of a handle.", .operands = {any},
     .parameters = {choice_parameter<DropMode>()}, .effect = Effect::ends, .draw = draw_drop},
    {.id = Op::cycle, .name = "cycle",
     .summary = "Leave a handle's object in an unreachable reference cycle.", .operands = {any},
     .effect = Effect::ends},
    {.id = Op::collect, .name = "collect", .summary = "Run the collector.",
     .parameters = {number_parameter("generation", 0, 2, 2), switch_parameter("churn"),
                    switch_parameter("walk")},
     .draw = draw_collect},
    {.id = Op::gc, .name = "gc", .summary = "Run a runtime's own collector, as Julia has one.",
     .parameters = {switch_parameter("full"), switch_parameter("churn"),
                    switch_parameter("nogil")},
     .names_runtime = true, .draw = draw_gc},
    {.id = Op::flood, .name = "flood",
     .summary = "Hand a runtime large tensors and drop each, with no collection.",
     .effect = Effect::runs_alone, .names_runtime = true},
    {.id = Op::tag, .name = "tag",
     .summary = "Set an attribute and a weak reference that must survive.", .operands = {tensor},
     .effect = Effect::changes},
    {.id = Op::keep, .name = "keep",
     .summary = "Give the object a second owner that the collector may not see.", .result = token,
     .operands = {tensor},
     .parameters = {choice_parameter<Keeper>()}, .draw = draw_keep},
    {.id = Op::recall, .name = "recall", .summary = "Take the object back from its keeper.",
     .result = tensor, .operands = {token}},
    {.id = Op::callback, .name = "callback",
     .summary = "Make a callable; steps marked `in=` are its body.", .result = callback},
    {.id = Op::finalize, .name = "finalize", .summary = "Run a callback when the object dies.",
     .operands = {tensor, callback}, .effect = Effect::changes},
    {.id = Op::raise, .name = "raise", .summary = "In a callback's body: raise an exception."},
    {.id = Op::fork, .name = "fork", .summary = "Fork; the child checks and drops every handle.",
     .effect = Effect::runs_alone},
    {.id = Op::exit, .name = "exit",
     .summary = "End the interpreter; native handles are dropped afterwards.",
     .parameters = {switch_parameter("threads")}, .effect = Effect::runs_alone, .draw = draw_exit},
  };
}
// clang-format on

}  // namespace tensorsan
