// The switch for the planted faults. PLANTED_TABLE names the table of the library being built.
#pragma once

#include <cstdlib>
#include <string_view>

namespace planted {

enum class Fault {
  none,
#define FAULT(name, area, description) name,
#include PLANTED_TABLE
#undef FAULT
};

inline Fault selected_fault = Fault::none;

inline bool has(Fault fault) { return selected_fault == fault; }

// False if PLANTED_FAULT is not in the table: a misspelt fault must not pass as the correct build.
inline bool select_fault() {
  const char* variable = std::getenv("PLANTED_FAULT");
  const std::string_view wanted = variable ? variable : "";
#define FAULT(name, area, description) \
  if (wanted == #name) selected_fault = Fault::name;
#include PLANTED_TABLE
#undef FAULT
  return wanted.empty() || !has(Fault::none);
}

}  // namespace planted
