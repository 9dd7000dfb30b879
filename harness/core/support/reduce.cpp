#include "core/support/reduce.hpp"

#include <algorithm>

namespace tensorsan {

bool remove_chunks(const std::function<size_t()>& size,
                   const std::function<bool(size_t first, size_t last)>& try_without) {
  bool changed = false;
  for (size_t chunk = (size() + 1) / 2; chunk > 0; chunk /= 2) {
    for (size_t last = size(); last > 0;) {
      const size_t first = last - std::min(chunk, last);
      changed |= try_without(first, last);
      last = std::min(first, size());
    }
  }
  return changed;
}

}  // namespace tensorsan
