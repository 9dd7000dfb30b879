#include "scenarios/generators.hpp"

namespace tensorsan::generators {

void drop(Draft& draft) {
  if (const auto handle = draft.pick(Sort::any)) draft.add_random(Op::drop, {*handle});
}

void cycle(Draft& draft) {
  if (const auto handle = draft.pick(Sort::any)) draft.add(Op::cycle, {*handle});
}

void collect(Draft& draft) {
  if (!collect_in_other_runtime(draft)) draft.add_random(Op::collect);
}

void keep(Draft& draft) {
  Random& random = draft.random;
  auto kept = random.one_in(3) ? std::nullopt : draft.pick_tensor_that_can("keep");
  if (!kept) kept = draft.pick(Sort::tensor);
  if (!kept) return;
  if (!random.one_in(4)) draft.add(Op::tag, {*kept});
  draft.add_random(Op::keep, {*kept});
  const DraftHandle keeper = draft.made();
  // A second owner matters once the first has gone, so a drop, a collection and a recall
  // usually follow.
  if (!random.one_in(4)) draft.add(random.pick({Op::drop, Op::cycle}), {*kept});
  if (!random.one_in(3)) collect(draft);
  if (!random.one_in(3)) draft.add(Op::recall, {keeper});
}

void recall(Draft& draft) {
  const auto keeper =
      draft.pick(Sort::token, [](const DraftHandle& token) { return token.made_by == Op::keep; });
  if (keeper) draft.add(Op::recall, {*keeper});
}

void finalize(Draft& draft) {
  const auto tensor = draft.pick(Sort::tensor);
  if (!tensor) return;
  draft.add(Op::callback);
  const DraftHandle callback = draft.made();
  draft.write_body(callback, [&] {
    constexpr StepGenerator kBody[] = {
        {collect, 3}, {drop, 3}, {share, 2}, {kernel, 1}, {recall, 1}};
    for (int64_t left = draft.random.between(1, 3); left > 0; --left)
      extend_with_one_of(draft, kBody);
    if (draft.random.one_in(6)) draft.add(Op::raise);
  });
  draft.add(Op::finalize, {*tensor, callback});
}

void inject_collections(Draft& draft) {
  Random& random = draft.random;
  for (Step& step : draft.program.steps) {
    if (!step.operands.empty() && random.one_in(4)) {
      step.collect_at = int(random.between(1, random.pick({2, 2, 8, 30})));
    }
  }
}

void end_process(Draft& draft) {
  if (draft.random.one_in(3)) {
    draft.add(Op::fork);
  } else {
    draft.add_random(Op::exit);
  }
}

}  // namespace tensorsan::generators
