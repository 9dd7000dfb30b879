// The switch for the planted faults. PLANTED_TABLE names the table of the library being built.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

namespace planted {

enum class Fault {
  none,
#define FAULT(name, area, description) name,
#include PLANTED_TABLE
#undef FAULT
};

inline constexpr size_t kMostFaults = 256;
inline std::array<bool, kMostFaults> is_selected{};

inline bool has(Fault fault) { return is_selected[static_cast<size_t>(fault)]; }
inline void select(Fault fault) { is_selected[static_cast<size_t>(fault)] = true; }

inline Fault fault_named(std::string_view wanted) {
#define FAULT(name, area, description) \
  if (wanted == #name) return Fault::name;
#include PLANTED_TABLE
#undef FAULT
  return Fault::none;
}

// PLANTED_FAULT is a list with commas. False if it has a name that is not in the table: a misspelt
// fault must not pass as the correct build.
inline bool select_faults() {
  const char* variable = std::getenv("PLANTED_FAULT");
  for (std::string_view rest = variable ? variable : ""; !rest.empty();) {
    const size_t length = std::min(rest.find(','), rest.size());
    select(fault_named(rest.substr(0, length)));
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return !has(Fault::none);
}

}  // namespace planted
