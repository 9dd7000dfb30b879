#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

namespace tensorsan {

using Json = nlohmann::ordered_json;

// Text from a tested program need not be valid UTF-8.
inline std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

// Throws InputError if `content` is nested more than 32 deep, or has an object with more than 5,000
// keys or a list with more than `longest_list` items. The JSON library copies values by recursion
// and finds keys by a linear search, so such input would crash it or keep it busy for hours.
void check_json_limits(std::string_view content, size_t longest_list = 100000);

// Throws InputError if it is damaged or past those limits.
Json parse_json(const std::string& content);

// Throws InputError if the file is damaged, or if its `format` is missing or newer than `newest`.
Json load_versioned_json(const std::filesystem::path& path, int newest);

}  // namespace tensorsan
