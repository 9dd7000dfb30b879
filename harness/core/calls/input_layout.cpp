#include "core/calls/input_layout.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/calls/steps.hpp"
#include "core/values/tensor_view.hpp"

namespace tensorsan::calls {
namespace {

// Past what 32 bits can count, in elements, within what the guarded heap can map.
constexpr int64_t kHugeStride = (int64_t{1} << 31) + 16;
constexpr int64_t kLongestReach = int64_t{40} << 30;
// Each position along the axis with the huge stride costs a page and its page tables.
constexpr int64_t kLongestHugeAxis = 64;
constexpr int64_t kLongestFilledBlock = int64_t{1} << 26;
constexpr int64_t kOffsetElements = 3;

int itemsize_of(const Step& input, const RecordedArray& array) {
  const DType* dtype = dtype_of(input, array);
  return dtype != nullptr ? dtype->size : array.itemsize;
}

// 1 if the type has no byte order.
int swapped_unit_of(const Step& input, const RecordedArray& array) {
  if (const DType* dtype = dtype_of(input, array)) {
    return dtype->encoding == Encoding::complex ? dtype->size / 2 : dtype->size;
  }
  // NumPy spells the others as "<U3", "<M8[s]" and "|S4".
  if (!array.dtype_name.starts_with('<')) return 1;
  return array.dtype_name.starts_with("<U") ? 4 : array.itemsize;
}

int axis_of(const Step& input) { return int(input.arguments[input::kAxis] % input.shape.size()); }

// From the axis with the shortest stride to the one with the longest.
std::vector<int> axis_order(Layout layout, const Step& input, const RecordedArray& array) {
  std::vector<int> order(input.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (array.is_column_major == (layout == Layout::transposed)) std::ranges::reverse(order);
  if (layout == Layout::permuted || layout == Layout::huge) {
    std::erase(order, axis_of(input));
    order.insert(layout == Layout::huge ? order.end() : order.begin(), axis_of(input));
  }
  return order;
}

}  // namespace

bool layout_applies(Layout layout, const Step& input, const RecordedArray& array) {
  const bool in_numpy = array.container == Container::numpy;
  const bool in_torch = array.container == Container::torch;
  const DType* dtype = dtype_of(input, array);
  const bool has_elements = element_count(input.shape) > 0;
  const auto long_axes = std::ranges::count_if(input.shape, [](int64_t side) { return side > 1; });
  const int64_t extent = has_elements && long_axes > 0 ? input.shape[axis_of(input)] : 0;
  switch (layout) {
    case Layout::plain:
    case Layout::owned:
      return true;
    case Layout::strided:
      return extent > 1;
    case Layout::reversed:
      return extent > 1 && !in_torch;
    case Layout::transposed:
    case Layout::cropped:
      return has_elements && long_axes > 1 && !array.is_plain_buffer();
    case Layout::permuted:
      return extent > 1 && long_axes > 2;
    case Layout::broadcast:
      // Elements that share their memory cannot take different results.
      for (size_t axis = 0; axis < input.shape.size(); ++axis) {
        if (input.shape[axis] > 1 && is_constant_along(input, int(axis))) {
          return has_elements && !array.is_plain_buffer() && !array.is_written;
        }
      }
      return false;
    case Layout::offset:
      return has_elements;
    case Layout::misaligned:
      return has_elements && in_numpy && itemsize_of(input, array) > 1;
    case Layout::swapped:
      return has_elements && in_numpy && swapped_unit_of(input, array) > 1;
    case Layout::column:
    case Layout::packed:
      return extent > 0 && in_numpy &&
             itemsize_of(input, array) > (layout == Layout::column ? 2 : 1);
    case Layout::huge:
      return extent > 1 && extent <= kLongestHugeAxis && !array.is_plain_buffer();
    case Layout::conjugated:
      return has_elements && in_torch && dtype != nullptr && dtype->encoding == Encoding::complex;
    case Layout::dlpack:
      return !array.is_plain_buffer() && dtype != nullptr && dtype->dlpack.has_value();
  }
  return false;
}

Layout effective_layout(const Step& input, const RecordedArray& array) {
  const Layout layout = input::layout(input);
  return layout_applies(layout, input, array) ? layout : Layout::plain;
}

InputLayout layout_of(const Step& input, const RecordedArray& array) {
  const Layout layout = effective_layout(input, array);
  const int64_t itemsize = itemsize_of(input, array);
  InputLayout placed = {Shape(input.shape.size())};
  // The other field of a record is half as long, so a complex column is still aligned.
  int64_t stride = itemsize + (layout == Layout::column   ? itemsize / 2
                               : layout == Layout::packed ? 1
                                                          : 0);
  for (const int axis : axis_order(layout, input, array)) {
    if (layout == Layout::broadcast && is_constant_along(input, axis)) continue;
    const int64_t extent = std::max<int64_t>(input.shape[axis], 1);
    if (layout == Layout::strided && axis == axis_of(input)) stride *= 2;
    if (layout == Layout::huge && axis == axis_of(input)) {
      stride = std::min(kHugeStride, kLongestReach / (extent - 1) / itemsize) * itemsize;
    }
    placed.strides[axis] = stride;
    stride *= extent + (layout == Layout::cropped && extent > 1 ? 1 : 0);
  }
  if (element_count(input.shape) == 0) return placed;
  placed.offset = layout == Layout::offset ? kOffsetElements * itemsize : 0;
  placed.size = placed.offset + itemsize;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    placed.size += (input.shape[axis] - 1) * placed.strides[axis];
  }
  if (layout == Layout::reversed) {
    int64_t& backwards = placed.strides[axis_of(input)];
    placed.offset = (input.shape[axis_of(input)] - 1) * backwards;
    backwards = -backwards;
  } else if (layout == Layout::misaligned) {
    // The spare byte goes beside the guard page, where the block's end is aligned.
    placed.offset = input::guards_before(input) ? 1 : 0;
    ++placed.size;
  }
  placed.swapped_unit = layout == Layout::swapped ? swapped_unit_of(input, array) : 0;
  placed.is_conjugated = layout == Layout::conjugated;
  return placed;
}

void lay_out(const InputValues& values, const Shape& shape, const InputLayout& layout,
             char* block) {
  if (layout.size <= kLongestFilledBlock) std::memset(block, kGapByte, layout.size);
  const DType any_type = {{}, values.itemsize, Encoding::opaque};
  const TensorView view = {uintptr_t(block + layout.offset), &any_type, shape, layout.strides};
  if (view.is_compact() && layout.swapped_unit == 0 && !layout.is_conjugated) {
    std::ranges::copy(values.data, block + layout.offset);
    return;
  }
  const char* next = values.data.data();
  for (const uintptr_t address : view.addresses()) {
    auto* element = reinterpret_cast<char*>(address);
    std::memcpy(element, std::exchange(next, next + values.itemsize), values.itemsize);
    for (int at = 0; layout.swapped_unit > 0 && at < values.itemsize; at += layout.swapped_unit) {
      std::reverse(element + at, element + at + layout.swapped_unit);
    }
    // The sign of the imaginary part is the last bit of the element.
    if (layout.is_conjugated) element[values.itemsize - 1] ^= char(0x80);
  }
}

}  // namespace tensorsan::calls
