#pragma once

#include <optional>
#include <string_view>

#include "protocol/failure.hpp"

namespace tensorsan {

// The failure in a dead worker's output: an ASan, TSan or UBSan report, or its own last words.
// Of its signature, only the check is filled in.
std::optional<Failure> parse_crash_log(std::string_view log);
std::vector<Place> parse_places(std::string_view log);

}  // namespace tensorsan
