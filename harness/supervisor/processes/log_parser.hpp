#pragma once

#include <optional>
#include <string_view>

#include "core/messages/failure.hpp"

namespace tensorsan {

// The failure in a dead worker's output: an ASan, TSan or UBSan report, or its own last words.
// Of its signature, only the check is filled in.
std::optional<Failure> parse_crash_log(std::string_view log);
std::vector<Place> parse_places(std::string_view log);

// The first memory error in the output of compute-sanitizer's memcheck, filled in likewise.
std::optional<Failure> parse_device_report(std::string_view log);

}  // namespace tensorsan
