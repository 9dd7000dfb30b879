#pragma once

#include <cstddef>
#include <functional>

namespace tensorsan {

// One pass of delta debugging over a list that the caller holds. It offers chunks for removal, from
// halves down to single items, and each size from the end of the list to its start.
// `try_without(first, last)` removes that range and returns true if the failure stays without it;
// it may remove more. Returns whether anything was removed.
bool remove_chunks(const std::function<size_t()>& size,
                   const std::function<bool(size_t first, size_t last)>& try_without);

}  // namespace tensorsan
