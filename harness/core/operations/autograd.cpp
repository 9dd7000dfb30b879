// Forward and backward passes, and the callbacks that autograd runs during them.
#include "core/operations/families.hpp"

namespace tensorsan {
namespace {

void draw_forward(Draft& draft, Step& step) { step.set("function", draft.random.between(0, 2)); }

void draw_function(Draft& draft, Step& step) { step.set("during", draft.random.one_in(3)); }

void draw_backward(Draft& draft, Step& step) {
  step.set("retain", draft.random.one_in(2)).set("device", draft.random.one_in(4));
}

}  // namespace

// clang-format off
std::vector<Operation> autograd_operations() {
  using enum Sort;
  return {
    {.id = Op::parameter, .name = "parameter",
     .summary = "Make a leaf that needs a gradient, on the same memory.", .result = tensor,
     .operands = {tensor}},
    {.id = Op::forward, .name = "forward", .summary = "Apply a differentiable function.",
     .result = tensor, .operands = {tensor},
     .parameters = {word_parameter("function", {"square", "exp", "scale"})}, .draw = draw_forward},
    {.id = Op::function, .name = "function",
     .summary = "Apply a custom Function that runs a callback.", .result = tensor,
     .operands = {tensor, callback},
     .parameters = {word_parameter("during", {"backward", "forward"})}, .draw = draw_function},
    {.id = Op::backward, .name = "backward",
     .summary = "Run backward, on autograd's own thread if `device=yes`.", .operands = {tensor},
     .parameters = {switch_parameter("retain"), switch_parameter("device")},
     .effect = Effect::changes, .draw = draw_backward},
    {.id = Op::gradient, .name = "gradient", .summary = "Take a leaf's gradient.",
     .result = tensor, .operands = {tensor}},
    {.id = Op::vjp, .name = "vjp",
     .summary = "Take the gradient of the sum of squares with torch.func.vjp.", .result = tensor,
     .operands = {tensor}},
    {.id = Op::hook, .name = "hook",
     .summary = "Put a callback on a tensor, its node or what the node saved.", .result = token,
     .operands = {tensor, callback},
     .parameters = {choice_parameter<HookKind>()}, .effect = Effect::changes},
    {.id = Op::scope, .name = "scope",
     .summary = "Enter saved_tensors_hooks with a callback as one hook.", .result = token,
     .operands = {callback},
     .parameters = {word_parameter("kind", {"pack", "unpack"})}},
    {.id = Op::unhook, .name = "unhook", .summary = "Remove a hook, or leave the innermost scope.",
     .operands = {token}, .effect = Effect::changes},
    {.id = Op::inspect, .name = "inspect",
     .summary = "Read everything that a tensor's node saved.", .operands = {tensor}},
    {.id = Op::argument, .name = "argument",
     .summary = "In a callback's body: the tensor that it was called with.", .result = tensor},
  };
}
// clang-format on

}  // namespace tensorsan
