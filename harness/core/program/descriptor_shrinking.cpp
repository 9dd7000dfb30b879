#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/program/descriptor_edits.hpp"

namespace tensorsan {
namespace {

// Of the same sign, smallest first. Large thresholds lie at powers of two, and bisecting for one
// would cost dozens of crashes.
std::vector<int64_t> smaller_numbers(int64_t number) {
  std::vector<int64_t> numbers;
  const uint64_t size = number < 0 ? -uint64_t(number) : uint64_t(number);
  const auto add = [&](uint64_t smaller) {
    if (smaller < size) numbers.push_back(number < 0 ? -int64_t(smaller) : int64_t(smaller));
  };
  for (uint64_t power = 1; power < size; power *= 2) {
    add(power);
    if (power > 1) add(power + 1);
  }
  for (uint64_t gap = size / 2; gap > 0 && size <= kMaxElements; gap /= 2) add(size - gap);
  return numbers;
}

class Variants {
 public:
  explicit Variants(const Step& forge) : forge_(forge) {}

  Step& add() { return steps.emplace_back(forge_); }

  void add_without_axes(size_t first, size_t count) {
    Step& step = add();
    for (Shape* numbers : {&step.shape, &step.strides}) {
      if (numbers->empty()) continue;
      numbers->erase(numbers->begin() + first, numbers->begin() + first + count);
    }
  }

  std::vector<Step> steps;

 private:
  const Step& forge_;
};

// Code, width and lanes make sense only together.
void add_simpler_types(const Step& forge, Variants& variants) {
  const DLPackType given = RawDescriptor(forge).type;
  for (const DType& dtype : all_dtypes().first(5)) {
    if (dtype.dlpack == given) break;
    const DLPackType type = *dtype.dlpack;
    variants.add().set("code", type.code).set("bits", type.bits).set("lanes", type.lanes);
  }
}

void add_simpler_shapes(const Step& forge, Variants& variants) {
  const Shape& shape = forge.shape;
  if (shape == Shape{1}) return;
  for (const Shape& simple : {Shape{1}, Shape{2}}) {
    Step& step = variants.add();
    step.shape = simple;
    step.strides.clear();
  }
  for (size_t count = shape.size() / 2; count > 0; count /= 2) {
    for (size_t first = 0; first + count <= shape.size(); first += count) {
      variants.add_without_axes(first, count);
    }
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 0) variants.add().shape[axis] = 1;
    for (const int64_t extent : smaller_numbers(shape[axis])) variants.add().shape[axis] = extent;
  }
}

void add_simpler_strides(const Step& forge, Variants& variants) {
  const Shape usual = row_major_strides(forge.shape);
  for (size_t axis = 0; axis < forge.strides.size(); ++axis) {
    const int64_t stride = forge.strides[axis];
    if (stride == usual[axis]) continue;
    variants.add().strides[axis] = usual[axis];
    if (stride < 0 && stride != INT64_MIN) variants.add().strides[axis] = -stride;
    for (const int64_t smaller : smaller_numbers(stride)) variants.add().strides[axis] = smaller;
  }
}

}  // namespace

std::vector<Step> simpler_descriptors(const Step& forge) {
  Variants variants(forge);
  if (!forge.strides.empty()) variants.add().strides.clear();
  add_simpler_types(forge, variants);
  add_simpler_shapes(forge, variants);
  add_simpler_strides(forge, variants);
  for (const int64_t offset : smaller_numbers(forge.number("byte_offset"))) {
    variants.add().set("byte_offset", offset);
  }
  std::erase_if(variants.steps,
                [](const Step& step) { return !RawDescriptor(step).can_be_forged(); });
  return std::move(variants.steps);
}

}  // namespace tensorsan
