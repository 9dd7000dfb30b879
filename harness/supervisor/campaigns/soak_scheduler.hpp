#pragma once

#include <span>
#include <string>

#include "supervisor/report/summary.hpp"

// Shares a soak's time among its parts. Pure functions.
namespace tensorsan {

// The part that is furthest behind its share. A part that still reaches new behaviour has up to
// five times the share of one that does not. Among equals the search starts at `first`.
size_t next_part(const SoakState& state, std::span<const std::string> names, size_t first);

void record_round(SoakState& state, const std::string& name, double seconds,
                  uint64_t new_behaviours);

}  // namespace tensorsan
