#include "core/program/descriptor_edits.hpp"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/program/descriptor.hpp"
#include "core/program/printer.hpp"
#include "core/program/weighted.hpp"

namespace tensorsan {
namespace {

constexpr int64_t kQuickCount = 1024;
// Leaves room for a longer runtime name, and for the settings that any step can take.
constexpr size_t kLongestLine = kMaxLineBytes / 2;

// Near a power of two at which some integer type ends, counted in elements or in bytes.
int64_t edge_number(Random& random) {
  const int power = random.one_in(4) ? random.pick({7, 8, 15, 16, 24, 59, 60, 61, 62, 63})
                                     : int(random.between(28, 33));
  return int64_t((uint64_t{1} << power) + uint64_t(random.pick({-1, 0, 0, 1})));
}

int64_t negated(int64_t number) { return int64_t(-uint64_t(number)); }

// An edit may count on one stride for each axis, and must leave it so.
using Edit = void(Step&, Random&);

size_t pick_axis(Step& step, Random& random) {
  if (step.shape.empty()) {
    step.shape = {2};
    step.strides = {1};
  }
  return random.below(step.shape.size());
}

void new_shape(Step& step, Random& random) {
  step.shape.resize(random.pick({0, 1, 1, 1, 2, 2, 2, 3, 3, 4}));
  for (int64_t& extent : step.shape) {
    extent = random.between(1, step.shape.size() == 1 ? 70 : random.pick({3, 5}));
  }
  step.strides = row_major_strides(step.shape);
}

void new_high_rank(Step& step, Random& random) {
  const int64_t limit = random.pick({5, 8, 12, 16, 25, 32, 32, 64, 64, 64, 128, 256});
  step.shape.assign(limit + random.between(-1, 2), 1);
  for (int64_t left = random.between(0, 5); left > 0; --left) {
    step.shape[random.one_in(3) ? step.shape.size() - 1 : pick_axis(step, random)] = 2;
  }
  step.strides = row_major_strides(step.shape);
}

void add_or_remove_axis(Step& step, Random& random) {
  const size_t axis = random.below(step.shape.size() + 1);
  if (axis < step.shape.size() && random.one_in(2)) {
    step.shape.erase(step.shape.begin() + axis);
    step.strides.erase(step.strides.begin() + axis);
    return;
  }
  step.shape.insert(step.shape.begin() + axis, random.between(1, 3));
  step.strides.insert(step.strides.begin() + axis, random.between(0, 4));
}

void small_extent(Step& step, Random& random) {
  const bool was_row_major = step.strides == row_major_strides(step.shape);
  const size_t axis = pick_axis(step, random);
  step.shape[axis] = random.pick({0, 0, 0, 1, 1, 1, 2, 3, 16, 33, -1});
  if (was_row_major) step.strides = row_major_strides(step.shape);
}

void huge_extent(Step& step, Random& random) {
  const size_t axis = pick_axis(step, random);
  step.shape[axis] = edge_number(random);
  step.strides = row_major_strides(step.shape);
  if (random.one_in(2)) return;
  Shape stored = step.shape;
  stored[axis] = 1;
  step.strides = row_major_strides(stored);
  step.strides[axis] = 0;
}

// Each extent is modest, and only their product is at an edge.
void huge_product(Step& step, Random& random) {
  const int rank = random.pick({2, 2, 4});
  step.shape.assign(rank, (int64_t{1} << random.pick({32, 32, 64}) / rank) + random.between(-1, 1));
  if (random.one_in(2)) step.shape.back() /= 2;
  step.strides = random.one_in(2) ? Shape(rank, 0) : row_major_strides(step.shape);
}

// The axes in any order, with or without gaps.
void new_layout(Step& step, Random& random) {
  std::vector<size_t> order(step.shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = random.one_in(2) ? order.size() : 0; left > 1; --left) {
    std::swap(order[left - 1], order[random.below(left)]);
  }
  const bool has_gaps = random.one_in(2);
  uint64_t stride = has_gaps ? random.between(1, 2) : 1;
  for (const size_t axis : order) {
    step.strides[axis] = int64_t(stride);
    stride *= std::max<int64_t>(step.shape[axis], 1);
    if (has_gaps && step.shape[axis] > 1) stride += random.below(3);
  }
}

void small_stride(Step& step, Random& random) {
  const size_t axis = pick_axis(step, random);
  int64_t& stride = step.strides[axis];
  stride = random.pick({negated(stride), negated(stride), int64_t{0}, random.pick(step.strides),
                        random.between(-4, 8)});
}

void huge_stride(Step& step, Random& random) {
  const size_t axis = pick_axis(step, random);
  if (random.one_in(2)) step.shape[axis] = random.between(1, 3);
  step.strides[axis] = random.one_in(4) ? negated(edge_number(random)) : edge_number(random);
}

void usual_type(Step& step, Random& random) {
  std::optional<DLPackType> type;
  while (!type) type = random.pick(all_dtypes()).dlpack;
  step.set("code", type->code).set("bits", type->bits).set("lanes", type->lanes);
}

void odd_type(Step& step, Random& random) {
  const bool any = random.one_in(4);
  const uint64_t part = random.below(4);
  if (part == 0 || part == 1) step.set("code", random.below(any ? 256 : kDLFloat4_e2m1fn + 2));
  if (part == 1 || part == 2) {
    step.set("bits", any ? int(random.below(256))
                         : random.pick({0, 1, 2, 4, 4, 6, 8, 8, 12, 16, 24, 32, 33, 64, 80, 128}));
  }
  if (part == 3) {
    step.set("lanes", any ? int(random.below(65536))
                          : random.pick({0, 1, 2, 2, 3, 4, 8, 256, 257, 32768, 65535}));
  }
}

void move_data(Step& step, Random& random) {
  if (random.one_in(2)) {
    step.set("offset", random.pick({0, 1, 2, 4, 8, 16, int(random.below(64))}));
  } else {
    step.set("guard", random.below(2));
  }
}

void new_byte_offset(Step& step, Random& random) {
  const int64_t element = std::max<int64_t>(step.number("bits") / 8, 1);
  step.set("byte_offset", random.pick({element * random.between(0, 8), random.between(1, 300),
                                       element * random.between(-1, 64), edge_number(random)}));
}

void new_version(Step& step, Random& random) {
  const int64_t most = UINT32_MAX;
  step.set("legacy", random.one_in(3));
  step.set("major", random.one_in(5) ? random.pick<int64_t>({0, 2, 2, 257, 65537, most}) : 1);
  step.set("minor", random.pick<int64_t>({0, 0, 1, 2, 3, 3, 4, 256, most}));
}

void new_flags(Step& step, Random& random) {
  const std::string_view flag = random.pick({"readonly", "readonly", "copied", "padded"});
  step.set(flag, !step.is_on(flag));
  if (random.one_in(4)) step.set("spare_flags", int64_t{1} << random.below(61));
}

void new_device(Step& step, Random& random) {
  if (random.one_in(4)) {
    step.set("device_id", random.pick({0, 1, -1, 127, 128, 256, INT32_MAX, INT32_MIN}));
  } else if (random.one_in(5)) {
    step.set("device", random.pick({-1, 127, 257, 65537, INT32_MAX}));
  } else {
    step.set("device", random.one_in(4) ? 1 : random.between(0, 20));
  }
}

// Half of the time the rest is changed so that DLPack allows it.
void null_field(Step& step, Random& random) {
  const std::string_view field = random.pick(
      {"null_strides", "null_strides", "null_shape", "null_data", "null_deleter", "null_context"});
  step.set(field, !step.is_on(field));
  if (!step.is_on(field) || random.one_in(2)) return;
  if (field == "null_strides") step.set("minor", random.below(2)).set("legacy", random.one_in(2));
  if (field == "null_shape") step.shape = step.strides = {};
  if (field == "null_data") {
    const size_t axis = pick_axis(step, random);
    step.shape[axis] = 0;
  }
}

void new_copy(Step& step, Random& random) { step.set("copy", random.below(3)); }

void negative_rank(Step& step, Random& random) {
  step.set("ndim", random.pick({-1, -1, -2, -255, INT32_MIN}));
}

// Without this, a descriptor would only ever grow stranger.
void forget_one(Step& step, Random& random) {
  const auto& parameters = step.operation->parameters;
  for (size_t tries = 0; tries < parameters.size(); ++tries) {
    const size_t at = random.below(parameters.size());
    if (std::exchange(step.arguments[at], parameters[at].fallback) != parameters[at].fallback)
      break;
  }
}

constexpr Weighted<Edit> kEdits[] = {
    {new_shape, 6},       {new_high_rank, 3}, {add_or_remove_axis, 3}, {small_extent, 5},
    {huge_extent, 2},     {huge_product, 1},  {new_layout, 5},         {small_stride, 7},
    {huge_stride, 4},     {usual_type, 8},    {odd_type, 6},           {move_data, 4},
    {new_byte_offset, 4}, {new_version, 3},   {new_flags, 3},          {new_device, 2},
    {null_field, 4},      {new_copy, 2},      {negative_rank, 1},      {forget_one, 8}};

Step edited(Step step, Random& random) {
  if (step.strides.empty()) step.strides = row_major_strides(step.shape);
  pick_weighted(kEdits, random).apply(step, random);
  if (step.strides == row_major_strides(step.shape) || step.is_on("null_strides")) {
    step.strides.clear();
  }
  return step;
}

Step with_flaws_alone(Step step) {
  const std::vector<Flaw> flaws = RawDescriptor(step).flaws();
  const auto try_to = [&](auto change) {
    Step plainer = step;
    change(plainer);
    if (RawDescriptor(plainer).flaws() == flaws) step = plainer;
  };
  try_to([](Step& plainer) { plainer.strides.clear(); });
  try_to([](Step& plainer) {
    for (int64_t& stride : plainer.strides) stride = std::max(stride, negated(stride));
  });
  try_to([](Step& plainer) {
    if (plainer.shape.size() <= kMaxRank / 2) return;
    plainer.shape = {2};
    plainer.strides.clear();
  });
  const auto& parameters = step.operation->parameters;
  for (size_t at = 0; at < parameters.size(); ++at) {
    // A consumer has separate code for these, which a flaw should reach too.
    if (parameters[at].name == "legacy" || parameters[at].name == "copy") continue;
    try_to([&](Step& plainer) { plainer.arguments[at] = parameters[at].fallback; });
  }
  return step;
}

}  // namespace

void edit_descriptor(Step& forge, DescriptorRange range, Random& random) {
  // Bounded, since a step that was written by hand may be beyond repair by one edit.
  for (int tries = 0; tries < 100; ++tries) {
    Step step = edited(forge, random);
    if (range == DescriptorRange::valid_and_small && element_count(step.shape) > kMaxElements)
      continue;
    if (!RawDescriptor(step).is_valid()) {
      if (range == DescriptorRange::valid_and_small || random.one_in(2)) continue;
      step = with_flaws_alone(step);
    }
    const RawDescriptor descriptor(step);
    const bool is_slow = !descriptor.has_many_elements() && element_count(step.shape) > kQuickCount;
    if (step == forge || !descriptor.can_be_forged() || step.shape.size() > kMaxForgedRank ||
        to_text(step).size() > kLongestLine || (is_slow && !random.one_in(16))) {
      continue;
    }
    forge = step;
    return;
  }
}

void draw_descriptor(Step& forge, DescriptorRange range, Random& random) {
  forge.arguments = Step(*forge.operation).arguments;
  new_shape(forge, random);
  forge.strides.clear();
  if (random.one_in(2)) usual_type(forge, random);
  forge.set("guard", random.below(2));
  for (int left = random.pick({1, 1, 2, 2, 3}); left > 0; --left) {
    edit_descriptor(forge, range, random);
  }
}

}  // namespace tensorsan
