#include "scenarios/generators.hpp"

namespace tensorsan::generators {
namespace {

std::optional<DraftHandle> pick_output(Draft& draft) {
  return draft.pick(Sort::tensor, [](const DraftHandle& handle) {
    return handle.made_by == Op::forward || handle.made_by == Op::function;
  });
}

std::optional<DraftHandle> pick_leaf(Draft& draft) {
  return draft.pick(Sort::tensor,
                    [](const DraftHandle& handle) { return handle.made_by == Op::parameter; });
}

std::optional<DraftHandle> pick_in_graph(Draft& draft) {
  const auto output = draft.random.one_in(2) ? pick_output(draft) : std::nullopt;
  return output ? output : pick_leaf(draft);
}

void raise(Draft& draft) { draft.add(Op::raise); }

void share_argument(Draft& draft) {
  draft.add(Op::argument);
  draft.made().runtime = draft.pick_runtime_that_can("backward");
  draft.made().dtype = &all_dtypes().front();
  share(draft);
}

DraftHandle new_callback(Draft& draft) {
  draft.add(Op::callback);
  return draft.made();
}

// Written after the step that installs the callback, so that the body can undo that very step.
void write_body(Draft& draft, const DraftHandle& callback) {
  constexpr StepGenerator kBody[] = {{raise, 2},          {unhook, 3}, {drop, 2},   {collect, 2},
                                     {share_argument, 3}, {share, 1},  {kernel, 1}, {create, 1}};
  draft.write_body(callback, [&] {
    for (int64_t left = draft.random.between(0, 3); left > 0; --left)
      extend_with_one_of(draft, kBody);
  });
}

}  // namespace

void parameter(Draft& draft) {
  const auto suits = [](const DraftHandle& handle) {
    return handle.runtime->can("parameter") && handle.dtype->encoding == Encoding::real;
  };
  if (const auto source = draft.pick(Sort::tensor, suits)) {
    draft.add(Op::parameter, {*source});
    return;
  }
  const RuntimeInfo* torch = draft.pick_runtime_that_can("parameter");
  const RuntimeInfo* maker = draft.pick_runtime_that_can("create");
  if (!maker->offers.contains("dlpack")) maker = torch;
  Step& step = draft.add(Op::create, {}, *maker);
  step.shape = {draft.random.between(1, 6)};
  draft.made().dtype = &step.dtype();
  if (maker != torch) draft.add(Op::share, {DraftHandle(draft.made())}, *torch);
  draft.add(Op::parameter, {DraftHandle(draft.made())});
}

void forward(Draft& draft) {
  const auto input = pick_in_graph(draft);
  if (!input) return parameter(draft);
  if (!draft.random.one_in(4)) {
    draft.add_random(Op::forward, {*input});
    return;
  }
  const DraftHandle callback = new_callback(draft);
  write_body(draft, callback);
  draft.add_random(Op::function, {*input, callback});
}

void backward(Draft& draft) {
  Random& random = draft.random;
  const auto leaf = pick_leaf(draft);
  const auto output = pick_output(draft);
  if (leaf && random.one_in(20)) {
    draft.add(Op::vjp, {*leaf});
  } else if (output) {
    draft.add_random(Op::backward, {*output});
    if (leaf && random.one_in(2)) draft.add(Op::gradient, {*leaf});
  }
}

void hook(Draft& draft) {
  Random& random = draft.random;
  const bool is_scope = random.one_in(2);
  using enum HookKind;
  const HookKind kind =
      is_scope ? random.pick({pack, unpack}) : random.pick({tensor, node, pack, unpack});
  // A leaf has no node, and saves nothing.
  const auto target = is_scope || kind == tensor ? pick_in_graph(draft) : pick_output(draft);
  if (!target) return;
  const DraftHandle callback = new_callback(draft);
  // A pack hook on a saved tensor fires as it is put on, so its body must come first.
  const bool fires_at_once = !is_scope && kind == pack;
  if (fires_at_once) write_body(draft, callback);
  (is_scope ? draft.add(Op::scope, {callback}) : draft.add(Op::hook, {*target, callback}))
      .set("kind", word_of(kind));
  if (!fires_at_once) write_body(draft, callback);

  // Left to chance, few hooks would ever fire, or have what they left behind looked at.
  if (random.one_in(2)) return;
  if (is_scope) draft.add(Op::forward, {*target}).set("function", random.between(0, 1));
  draft.add(random.pick({Op::backward, Op::inspect}),
            {is_scope ? DraftHandle(draft.made()) : *target});
}

void unhook(Draft& draft) {
  const auto token = draft.pick(Sort::token, [](const DraftHandle& handle) {
    return handle.made_by == Op::hook || handle.made_by == Op::scope;
  });
  if (token) draft.add(Op::unhook, {*token});
}

void inspect(Draft& draft) {
  if (const auto output = pick_output(draft)) draft.add(Op::inspect, {*output});
}

}  // namespace tensorsan::generators
