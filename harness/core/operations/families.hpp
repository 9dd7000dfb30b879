#pragma once

#include <vector>

#include "core/program/draft.hpp"
#include "core/program/operation.hpp"

// Each family of operations has one file here, which holds their schemas, their effect on the
// value model and how their arguments are drawn.
//
// A new family needs its values in core/program/op.hpp, a line below and in families.cpp, and
// handlers in worker/executor/steps. A worker refuses to start while a handler is missing.
namespace tensorsan {

std::vector<Operation> tensor_operations();
std::vector<Operation> view_operations();
std::vector<Operation> sharing_operations();
std::vector<Operation> owner_operations();
std::vector<Operation> descriptor_operations();
std::vector<Operation> lifetime_operations();
std::vector<Operation> autograd_operations();
std::vector<Operation> product_operations();
std::vector<Operation> call_operations();
std::vector<Operation> gpu_operations();

template <ParameterChoice Enum>
Enum draw_choice(Random& random) {
  return Enum(random.below(kSpelling<Enum>.words.size()));
}

// For operations whose `dtype` parameter is the type of their result.
Parameter dtype_parameter();
void draw_dtype(Draft& draft, Step& step);
const DType* named_dtype(const Step& step);

}  // namespace tensorsan
