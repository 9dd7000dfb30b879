#pragma once

#include "core/calls/comparison.hpp"
#include "worker/cpython/python.hpp"

namespace tensorsan::calls {

// Reads the arrays and numbers in `value`, which `path` names. The caller holds the GIL. Throws a
// Violation, without reading it, if an array's memory is freed or shorter than the array.
void read_outputs(const py::Ref& value, std::string_view path, std::vector<Output>& into);

}  // namespace tensorsan::calls
