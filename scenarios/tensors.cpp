#include "scenarios/moves.hpp"

namespace tensorsan::moves {
namespace {

Shape pick_shape(Random& random) {
  if (random.one_in(40)) return {random.between(200, 3000)};
  if (random.one_in(30)) {
    Shape deep(random.one_in(4) ? random.between(5, kMaxRank) : random.between(5, 12), 1);
    for (int i = 0; i < 4; ++i) deep[random.below(deep.size())] = 2;
    return deep;
  }
  Shape shape(random.pick({0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4}));
  const int longest = shape.size() == 1 ? 24 : shape.size() == 2 ? 6 : 3;
  for (int64_t& extent : shape) extent = random.one_in(30) ? 0 : random.between(1, longest);
  return shape;
}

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

void pick_view_arguments(Draft& draft, Step& step) {
  Random& random = draft.random;
  if (step.operation->find("axis") >= 0) step.set("axis", random.between(0, 3));
  if (step.name() == "slice") {
    step.set("start", random.between(0, 2)).set("step", random.pick({1, 1, 2, 3}));
    if (random.one_in(3)) step.set("limit", random.between(0, 4));
  } else if (step.name() == "index") {
    step.set("at", random.between(0, 5));
  } else if (step.name() == "transpose") {
    step.set("with", step.number("axis") + random.pick({1, 1, 2}));
  } else if (step.name() == "broadcast") {
    step.set("count", random.pick({0, 1, 2, 2, 3}));
  } else if (step.name() == "reshape") {
    step.set("rows", random.between(0, 4));
  }
}

void pick_result_dtype(Draft& draft, Step& step) {
  if (step.operation->find("dtype") < 0) return;
  draft.made().dtype = &draft.pick_dtype(*draft.made().runtime);
  step.set("dtype", draft.made().dtype->name);
}

}  // namespace

void create(Draft& draft) {
  Random& random = draft.random;
  const RuntimeInfo* runtime = draft.pick_runtime_that_can("create");
  Step& step = draft.add("create");
  draft.made().runtime = runtime;
  step.runtime = runtime->name;
  step.shape = pick_shape(random);
  step.set("fill", random.between(0, 255));
  pick_result_dtype(draft, step);
  if (!runtime->can("craft")) return;
  if (random.one_in(8)) step.set("offset", random.between(1, 15));
  step.set("guard", random.between(0, 1)).set("readonly", random.one_in(6));
}

void create_large(Draft& draft) {
  create(draft);
  draft.program.steps.back().shape = pick_large_shape(draft.random);
}

void view(Draft& draft) {
  const std::string_view name =
      draft.random.pick({"slice", "slice", "index", "flip", "transpose", "transpose", "broadcast",
                         "reshape", "reinterpret", "conjugate", "negate", "imag", "readonly"});
  const bool complex_only = name == "imag" || name == "conjugate";
  const auto source = draft.pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->can(name) &&
           (!complex_only || handle.dtype->encoding == Encoding::complex);
  });
  if (!source) return;
  Step& step = draft.add(name, {*source});
  pick_view_arguments(draft, step);
  pick_result_dtype(draft, step);
}

void kernel(Draft& draft) {
  const std::string_view name = draft.random.pick({"read", "read", "copy", "convert", "compute"});
  const auto source = draft.pick_tensor_that_can(name);
  if (!source) return;
  Step& step = draft.add(name, {*source});
  // Printing costs as much as a hundred other steps.
  if (name == "read" && draft.random.one_in(40)) step.set("as", "text");
  if (name == "compute") step.set("kernel", draft.random.between(0, 1));
  pick_result_dtype(draft, step);
}

void write(Draft& draft) {
  if (const auto target = draft.pick_tensor_that_can("write")) {
    Random& random = draft.random;
    draft.add("write", {*target}).set("to", random.between(0, 1)).set("value", random.below(101));
  }
}

void change_owner(Draft& draft) {
  Random& random = draft.random;
  const std::string_view name =
      random.pick({"resize", "resize", "replace", "move", "relayout", "close"});
  // Mostly one whose memory is in other hands, since that is where a change can do harm.
  const bool any = random.one_in(4);
  const auto owner = draft.pick(Sort::tensor, [&](const DraftHandle& handle) {
    return handle.runtime->can(name) && (any || handle.is_shared);
  });
  if (!owner) return;
  Step& step = draft.add(name, {*owner});
  if (name == "resize") step.set("count", random.between(0, random.pick({4, 200, 200, 3000})));
}

}  // namespace tensorsan::moves
