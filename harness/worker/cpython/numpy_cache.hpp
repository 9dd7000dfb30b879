#pragma once

#include "worker/cpython/python.hpp"

namespace tensorsan {

// Makes NumPy, if it is loaded, free small buffers instead of caching them out of our sight, and
// take its data from the guarded heap where that is asked for.
void disable_numpy_cache();
void disable_numpy_cache(const py::Ref& table);  // Given its C API capsule.

}  // namespace tensorsan
