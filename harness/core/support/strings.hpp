#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorsan {

// Splits at any of `separators` and keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::vector<std::string_view> words_of(std::string_view line);
std::string_view trim(std::string_view text);

// Text from a tested program, with control characters and broken UTF-8 replaced.
std::string printable(std::string_view text, size_t limit = 400);
std::string shell_quote(std::string_view word);

template <typename Number>
std::optional<Number> parse_number(std::string_view word, int base = 10) {
  Number value{};
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

template <typename Range, typename Item>
bool contains(const Range& range, const Item& item) {
  return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

}  // namespace tensorsan
