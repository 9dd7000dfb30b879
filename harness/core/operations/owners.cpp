// Changes in place to a tensor that owns its memory, which others may still be viewing.
#include "core/operations/families.hpp"

namespace tensorsan {
namespace {

void draw_resize(Draft& draft, Step& step) {
  step.set("count", draft.random.between(0, draft.random.pick({4, 200, 200, 3000})));
}

}  // namespace

// clang-format off
std::vector<Operation> owner_operations() {
  using enum Sort;
  return {
    {.id = Op::resize, .name = "resize", .summary = "Resize in place to `count` elements.",
     .operands = {tensor},
     .parameters = {number_parameter("count", 0, kMaxElements, 64)}, .effect = Effect::changes,
     .group = Group::owner_change, .weight = 2, .draw = draw_resize},
    {.id = Op::replace, .name = "replace", .summary = "Give it new storage in place.",
     .operands = {tensor}, .effect = Effect::changes, .group = Group::owner_change},
    {.id = Op::move, .name = "move", .summary = "Move its storage, keeping the values.",
     .operands = {tensor}, .effect = Effect::changes, .group = Group::owner_change},
    {.id = Op::relayout, .name = "relayout", .summary = "Add a leading axis of size 1 in place.",
     .operands = {tensor}, .effect = Effect::changes, .group = Group::owner_change},
    {.id = Op::close, .name = "close", .summary = "Close or release it; the object stays.",
     .operands = {tensor}, .effect = Effect::changes, .group = Group::owner_change},
  };
}
// clang-format on

}  // namespace tensorsan
