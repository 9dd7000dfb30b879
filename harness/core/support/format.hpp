#pragma once

// fmt's small header only: the large one is compiled once, in format.cpp.
#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <string>
#include <string_view>

namespace tensorsan {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Arguments>
std::string text(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
#if FMT_VERSION >= 110100
  return format_arguments(pattern.str, fmt::make_format_args(arguments...));
#else
  return format_arguments(pattern, fmt::make_format_args(arguments...));
#endif
}

template <typename Range>
std::string join(const Range& words, std::string_view separator) {
  std::string joined;
  bool first = true;
  for (const auto& word : words) {
    if (!first) joined += separator;
    joined += word;
    first = false;
  }
  return joined;
}

}  // namespace tensorsan
