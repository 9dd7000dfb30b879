// Making a tensor, and running a runtime's own kernels on it.
#include "core/operations/families.hpp"

namespace tensorsan {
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

void draw_create(Draft& draft, Step& step) {
  Random& random = draft.random;
  step.shape = pick_shape(random);
  step.set("fill", random.between(0, 255));
  draw_dtype(draft, step);
  // Only the native runtime can place its memory.
  if (!draft.made().runtime->can("craft")) return;
  if (random.one_in(8)) step.set("offset", random.between(1, 15));
  step.set("guard", random.between(0, 1)).set("readonly", random.one_in(6));
}

void draw_read(Draft& draft, Step& step) {
  // Printing costs as much as a hundred other steps.
  if (draft.random.one_in(40)) step.set(ReadAs::text);
}

void draw_compute(Draft& draft, Step& step) { step.set(Computation(draft.random.between(0, 1))); }

void draw_write(Draft& draft, Step& step) {
  step.set(WriteTo(draft.random.between(0, 1))).set("value", draft.random.below(101));
}

}  // namespace

// clang-format off
std::vector<Operation> tensor_operations() {
  using enum Sort;
  return {
    {.id = Op::create, .name = "create", .summary = "Make a tensor of known values.",
     .result = tensor,
     .parameters = {dtype_parameter(), number_parameter("fill", 0, 255, 0),
                    number_parameter("offset", 0, 63, 0),
                    word_parameter("guard", {"after", "before"}), switch_parameter("readonly")},
     .names_runtime = true, .has_shape = true, .draw = draw_create, .result_dtype = named_dtype},
    {.id = Op::read, .name = "read",
     .summary = "Read the values through the runtime, or print them.", .operands = {tensor},
     .parameters = {choice_parameter<ReadAs>()}, .group = Group::kernel, .weight = 2,
     .draw = draw_read},
    {.id = Op::copy, .name = "copy", .summary = "Copy with the runtime's own kernel.",
     .result = tensor, .operands = {tensor}, .group = Group::kernel},
    {.id = Op::convert, .name = "convert", .summary = "Convert to another type.", .result = tensor,
     .operands = {tensor},
     .parameters = {dtype_parameter()}, .group = Group::kernel, .draw = draw_dtype,
     .result_dtype = named_dtype},
    {.id = Op::compute, .name = "compute",
     .summary = "Sum the elements, or add the tensor to itself.", .result = tensor,
     .operands = {tensor},
     .parameters = {choice_parameter<Computation>()}, .group = Group::kernel, .draw = draw_compute},
    {.id = Op::write, .name = "write",
     .summary = "Write all elements, or the last, through the runtime.", .operands = {tensor},
     .parameters = {choice_parameter<WriteTo>(), number_parameter("value", 0, 100, 7)},
     .effect = Effect::changes, .draw = draw_write},
  };
}
// clang-format on

}  // namespace tensorsan
