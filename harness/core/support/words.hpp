#pragma once

#include <set>
#include <string>
#include <string_view>

namespace tensorsan {

// An order for looking names up at every step. The usual one calls memcmp for each comparison,
// which a sanitizer intercepts and checks.
struct ShorterFirst {
  using is_transparent = void;

  bool operator()(std::string_view one, std::string_view other) const {
    if (one.size() != other.size()) return one.size() < other.size();
    for (size_t i = 0; i < one.size(); ++i) {
      if (one[i] != other[i]) return one[i] < other[i];
    }
    return false;
  }
};

using Words = std::set<std::string, ShorterFirst>;

}  // namespace tensorsan
