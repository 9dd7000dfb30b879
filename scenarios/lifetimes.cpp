#include "scenarios/moves.hpp"

namespace tensorsan::moves {

void drop(Draft& draft) {
  if (const auto handle = draft.pick(Sort::any)) {
    draft.add("drop", {*handle})
        .set("how", draft.random.pick({"plain", "plain", "plain", "plain", "plain", "plain",
                                       "nogil", "nogil", "raising", "raising", "thread"}));
  }
}

void cycle(Draft& draft) {
  if (const auto handle = draft.pick(Sort::any)) draft.add("cycle", {*handle});
}

void collect(Draft& draft) {
  if (collect_elsewhere(draft)) return;
  Random& random = draft.random;
  Step& step = draft.add("collect").set("generation", random.pick({0, 1, 2, 2}));
  step.set("churn", random.one_in(8)).set("walk", random.one_in(8));
}

void keep(Draft& draft) {
  Random& random = draft.random;
  auto kept = random.one_in(3) ? std::nullopt : draft.pick_tensor_that_can("keep");
  if (!kept) kept = draft.pick(Sort::tensor);
  if (!kept) return;
  if (!random.one_in(4)) draft.add("tag", {*kept});
  Step& step = draft.add("keep", {*kept});
  step.set("by", random.below(step.operation->parameters[0].words.size()));
  const DraftHandle keeper = draft.made();
  // A second owner matters once the first has gone, so the rest of the story usually follows.
  if (!random.one_in(4)) draft.add(random.pick({"drop", "cycle"}), {*kept});
  if (!random.one_in(3)) collect(draft);
  if (!random.one_in(3)) draft.add("recall", {keeper});
}

void recall(Draft& draft) {
  const auto keeper =
      draft.pick(Sort::token, [](const DraftHandle& token) { return token.made_by == "keep"; });
  if (keeper) draft.add("recall", {*keeper});
}

void finalize(Draft& draft) {
  const auto mortal = draft.pick(Sort::tensor);
  if (!mortal) return;
  draft.add("callback");
  const DraftHandle callback = draft.made();
  draft.write_body(callback, [&] {
    constexpr Move kBody[] = {{collect, 3}, {drop, 3}, {share, 2}, {kernel, 1}, {recall, 1}};
    for (int64_t left = draft.random.between(1, 3); left > 0; --left) play_one(draft, kBody);
    if (draft.random.one_in(6)) draft.add("raise");
  });
  draft.add("finalize", {*mortal, callback});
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
    draft.add("fork");
  } else {
    draft.add("exit").set("threads", draft.random.one_in(3));
  }
}

}  // namespace tensorsan::moves
