#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/program/program.hpp"

namespace tensorsan {

struct Span {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  size_t size() const { return end - begin; }
  bool overlaps(const Span& other) const {
    return size() > 0 && other.size() > 0 && begin < other.end && other.begin < end;
  }
  bool contains(const Span& other) const { return begin <= other.begin && other.end <= end; }
};

// Where a tensor's elements are, and how to read them.
struct TensorView {
  uintptr_t address = 0;
  const DType* dtype = nullptr;
  Shape shape;
  Shape strides;  // In bytes.
  bool read_only = false;
  bool conjugated = false;
  bool negated = false;

  static TensorView compact(uintptr_t address, const DType& dtype, Shape shape);

  int64_t count() const { return element_count(shape); }
  int rank() const { return int(shape.size()); }
  Span span() const;
  std::vector<uintptr_t> addresses() const;  // In row-major order.
  bool is_compact() const;
  bool is_aligned() const;
  // Whether two elements share some of their bytes, but not all.
  bool has_straddling_elements() const;
  // False for sizes that no program can make, which come from a corrupt descriptor.
  bool is_plausible() const;
  void add_traits(std::vector<std::string_view>& traits) const;

  bool operator==(const TensorView&) const = default;
};

// The address of the element whose every index is the highest. The view must have elements.
uintptr_t last_element(const TensorView& view);

}  // namespace tensorsan
