#pragma once

#include <complex>
#include <optional>
#include <string>
#include <vector>

#include "core/values/tensor_view.hpp"

namespace tensorsan {

// Holds every value that programs write exactly. An opaque element's bytes are packed into one.
using Number = std::complex<double>;

// Equal to everything: a value that the language leaves open, such as a bool that is not 0 or 1, or
// one that a double cannot hold.
inline constexpr Number kUnknown = {1.7e308, -1.7e308};

// A tensor's logical values, in row-major order.
struct Contents {
  const DType* dtype = nullptr;
  Shape shape;
  std::vector<Number> values;
};

Number decode(const DType& dtype, const void* element);
// `value` must be a small whole number.
void encode(const DType& dtype, Number value, void* element);
// Reduces `value` to one that the type holds exactly.
Number small_value(const DType& dtype, int64_t value);
// The bytes of `count` small non-zero values; neighbours differ, so a wrong stride shows.
std::string pattern_bytes(const DType& dtype, int64_t count, int64_t fill);

Contents read_contents(const TensorView& view);

// What conversion and arithmetic must give. Values that libraries may round differently are
// kUnknown.
Contents converted(Contents contents, const DType& dtype);
Contents summed(const Contents& contents);
Contents doubled(Contents contents);

// A phrase on the first difference, or nothing.
std::optional<std::string> difference(const std::vector<Number>& actual,
                                      const std::vector<Number>& expected);

}  // namespace tensorsan
