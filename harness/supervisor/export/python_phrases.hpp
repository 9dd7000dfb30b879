#pragma once

#include <optional>
#include <string>

#include "core/values/values.hpp"

// How each Python library writes things. A dialect is a library's name; "module" for one that
// follows the array API; or "adapter" for the methods of an adapter file.
namespace tensorsan::exporting {

// A pattern for `filled`. `key` is an operation, perhaps with one of its words, as in "read.text".
std::optional<std::string_view> find_phrase(std::string_view dialect, std::string_view key);

std::string python_dtype(std::string_view dialect, std::string_view module, const DType& dtype);
std::string python_tuple(const Shape& shape);
// Nested lists, as `tolist` gives them.
std::string python_values(const Contents& contents);

}  // namespace tensorsan::exporting
