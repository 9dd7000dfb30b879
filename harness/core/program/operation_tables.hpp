#pragma once

#include <vector>

#include "core/program/operation.hpp"

namespace tensorsan {

std::vector<Operation> tensor_operations();
std::vector<Operation> lifetime_operations();
std::vector<Operation> autograd_operations();

}  // namespace tensorsan
