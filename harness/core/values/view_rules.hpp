#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "core/values/tensor_view.hpp"

namespace tensorsan {

using Argument = std::variant<int64_t, std::string_view, Shape>;

// What a view step means for one tensor.
struct ViewPlan {
  std::vector<Argument> arguments;  // For the runtime, reduced to fit the tensor.
  TensorView elements;              // Where the result's values are, in row-major order.
  Shape shape;  // The result's; it differs from that of `elements` in a reshape.
  bool may_copy = false;
};

// Nothing if the step means nothing for this tensor, such as a slice of a scalar.
std::optional<ViewPlan> plan_view(const Step& step, const TensorView& source);

// The bytes of `source` from `offset` on, as a flat tensor of `dtype`.
std::optional<TensorView> bytes_as(const TensorView& source, const DType& dtype, int64_t offset);

}  // namespace tensorsan
