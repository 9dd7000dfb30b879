#include "core/values/tensor_view.hpp"

#include <algorithm>

namespace tensorsan {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 22;
constexpr int64_t kLongestPlausibleStride = int64_t{1} << 36;
constexpr int kEverydayRank = 4;

// Strides of axes with one element, and of empty tensors, mean nothing.
template <typename Predicate>
bool any_real_stride(const TensorView& view, Predicate matches) {
  if (view.count() == 0) return false;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && matches(view.strides[axis])) return true;
  }
  return false;
}

}  // namespace

TensorView TensorView::compact(uintptr_t address, const DType& dtype, Shape shape) {
  Shape strides(shape.size());
  uint64_t stride = dtype.size;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = int64_t(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return {address, &dtype, std::move(shape), std::move(strides)};
}

Span TensorView::span() const {
  if (count() == 0) return {address, address};
  Span reach = {address, address + dtype->size};
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t distance = (shape[axis] - 1) * strides[axis];
    (distance < 0 ? reach.begin : reach.end) += distance;
  }
  return reach;
}

std::vector<uintptr_t> TensorView::addresses() const {
  std::vector<uintptr_t> all(count());
  if (all.empty()) return all;
  all[0] = address;
  size_t filled = 1;
  for (int axis = rank(); axis-- > 0;) {
    const size_t total = filled * shape[axis];
    for (size_t i = filled; i < total; ++i) all[i] = all[i - filled] + strides[axis];
    filled = total;
  }
  return all;
}

bool TensorView::is_compact() const {
  if (count() == 0) return true;
  int64_t expected = dtype->size;
  for (int axis = rank(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

bool TensorView::is_aligned() const {
  // By the whole element: libtorch's complex types ask for more than C's do.
  const int64_t unit = std::min(dtype->size, 16);
  return count() == 0 || (address % unit == 0 &&
                          !any_real_stride(*this, [&](int64_t step) { return step % unit != 0; }));
}

bool TensorView::has_straddling_elements() const {
  if (!any_real_stride(*this, [&](int64_t step) { return step % dtype->size != 0; })) return false;
  std::vector<uintptr_t> places = addresses();
  std::ranges::sort(places);
  return std::ranges::adjacent_find(places, [&](uintptr_t low, uintptr_t high) {
           return low != high && high < low + dtype->size;
         }) != places.end();
}

bool TensorView::is_plausible() const {
  const auto bad_extent = [](int64_t extent) { return extent < 0 || extent > kMostElements; };
  const auto bad_stride = [](int64_t step) {
    return step > kLongestPlausibleStride || step < -kLongestPlausibleStride;
  };
  return std::ranges::none_of(shape, bad_extent) && count() <= kMostElements &&
         !any_real_stride(*this, bad_stride);
}

void TensorView::add_traits(std::vector<std::string_view>& traits) const {
  if (!is_aligned()) traits.emplace_back("misaligned");
  if (negated) traits.emplace_back("lazy-negative");
  if (conjugated) traits.emplace_back("lazy-conjugate");
  if (std::ranges::any_of(strides, [](int64_t step) { return step < 0; })) {
    traits.emplace_back("negative-stride");
  }
  if (any_real_stride(*this, [](int64_t step) { return step == 0; })) {
    traits.emplace_back("broadcast");
  }
  if (count() == 0) traits.emplace_back("empty");
  if (read_only) traits.emplace_back("read-only");
  if (rank() == 0) traits.emplace_back("scalar");
  if (rank() > kEverydayRank) traits.emplace_back("high-rank");
  if (!is_compact()) traits.emplace_back("strided");
}

uintptr_t last_element(const TensorView& view) {
  uintptr_t address = view.address;
  for (int axis = 0; axis < view.rank(); ++axis) {
    address += uint64_t(view.shape[axis] - 1) * uint64_t(view.strides[axis]);
  }
  return address;
}

}  // namespace tensorsan
