#pragma once

#include <cstdint>

namespace tensorsan::guarded_heap {

// Whose code a call of the allocator came from. A runtime is the C or C++ library, the loader, a
// sanitizer, CPython, Julia's compiler, or tensorsan. Code that is in no file counts as a
// library's.
enum class Caller : uint8_t { library, runtime, torch_core, julia_core };

Caller caller_at(const void* site);

}  // namespace tensorsan::guarded_heap
