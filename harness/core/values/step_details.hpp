#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/program/program.hpp"

// What a program's text says about its steps, without running it. The supervisor and the worker
// both use this, so they agree on which steps are like one that failed.
namespace tensorsan {

struct TensorType {
  const DType* dtype;
  Shape shape;
};

// The type that `step` gives its result if every library does as it is asked. Nothing if that
// cannot be told, as for a callback's argument.
std::optional<TensorType> result_type(const Program& program, const Step& step);

// Everyday facts, which make no trait: "dtype=float64" and "rank=2" for the tensor that a step
// works on.
std::set<std::string> details_of(const Program& program, const Step& step);

// The same for a `multiply` step, such as "transposed_a" or "beta=0", apart from its sizes.
std::set<std::string> product_options(const Step& step);
// Those, and facts about its sizes, such as "n=1" or "m>8".
std::set<std::string> product_details(const Step& step);

}  // namespace tensorsan
