#pragma once

#include <vector>

#include "core/program/program.hpp"

namespace tensorsan {

// For each step, the earlier steps that must have ended before it starts. They make a threaded
// program free of races of its own, so any race that shows is a library's.
std::vector<std::vector<int>> prerequisites_of(const Program& program);

}  // namespace tensorsan
