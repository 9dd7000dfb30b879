#pragma once

#include <span>
#include <string_view>

namespace tensorsan {

// Something unusual that the native producer can put in an export. The name is also its trait.
struct Quirk {
  std::string_view name;
  // The consumer cannot read such a tensor: it must refuse it, or pass it on untouched.
  bool unreadable = false;
};

inline std::span<const Quirk> all_quirks() {
  static constexpr Quirk kQuirks[] = {
      {"byte-offset"},
      {"null-strides"},
      {"null-shape"},
      {"null-data"},
      {"null-deleter"},
      {"null-context"},
      {"legacy-only"},
      {"old-signature"},
      {"newer-minor"},
      {"unknown-flags"},
      {"copied"},
      {"odd-unit-strides"},
      {"newer-major", true},
      {"foreign-name", true},
      {"foreign-device", true},
      {"unknown-dtype", true},
      {"bad-width", true},
      {"vector-lanes", true},
  };
  return kQuirks;
}

}  // namespace tensorsan
