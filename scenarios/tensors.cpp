#include "scenarios/generators.hpp"

namespace tensorsan::generators {
namespace {

// Past the thresholds at which libraries copy in blocks, or allocate in another way.
Shape pick_large_shape(Random& random) {
  const int64_t most = kMaxElements >> random.below(6);
  Shape shape = {random.between(most / 2, most)};
  for (int64_t more = random.between(0, 2); more > 0; --more) {
    const int64_t extent =
        random.between(1, std::min(shape[0], random.pick({int64_t{4}, int64_t{200}})));
    shape[0] /= extent;
    shape.push_back(extent);
  }
  return shape;
}

void apply(Draft& draft, const Operation& operation) {
  if (const auto operand = draft.pick_operand_for(operation))
    draft.add_random(operation, {*operand});
}

}  // namespace

void create(Draft& draft) {
  draft.add(Op::create, {}, *draft.pick_runtime_that_can("create"));
  draft.draw_arguments();
}

void create_large(Draft& draft) {
  create(draft);
  draft.program.steps.back().shape = pick_large_shape(draft.random);
}

void view(Draft& draft) { apply(draft, pick_operation(Group::view, draft.random)); }

void kernel(Draft& draft) { apply(draft, pick_operation(Group::kernel, draft.random)); }

void write(Draft& draft) { apply(draft, operation_of(Op::write)); }

void change_owner(Draft& draft) {
  const Operation& operation = pick_operation(Group::owner_change, draft.random);
  // Mostly one whose memory another runtime has, since that is where a change can do harm.
  const bool any = draft.random.one_in(4);
  const auto owner = draft.pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->can(operation.name) && (any || handle.is_shared);
  });
  if (owner) draft.add_random(operation, {*owner});
}

}  // namespace tensorsan::generators
