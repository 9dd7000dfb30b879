#pragma once

#include "worker/cpython/python.hpp"
#include "worker/memory/guarded_heap.hpp"

namespace tensorsan {

// Makes NumPy, if it is loaded, free small buffers instead of caching them out of our sight, and
// take its data from the guarded heap where that is asked for.
void disable_numpy_cache();
// Given its C API capsule, and the way to the heap, which may be another library's.
using ServeData = void* (*)(guarded_heap::Request);
void disable_numpy_cache(const py::Ref& table, ServeData serve);

}  // namespace tensorsan
