#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

namespace tensorsan {

using Json = nlohmann::ordered_json;

// Text from a tested program need not be valid UTF-8.
inline std::string json_text(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

// Throws InputError if the file is damaged, or if its `format` is missing or newer than `newest`.
Json load_versioned_json(const std::filesystem::path& path, int newest);

}  // namespace tensorsan
