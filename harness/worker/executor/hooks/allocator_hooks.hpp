#pragma once

#include <span>

#include "worker/memory/imports.hpp"

namespace tensorsan {

// Stand-ins for the allocator in tested libraries. They are switch points, can fail on demand, and
// put a fence behind each block that the guarded heap does not take.
std::span<const Redirection> allocator_hooks();

}  // namespace tensorsan
