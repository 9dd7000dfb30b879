#include "core/program/operation.hpp"

#include <utility>

namespace tensorsan {

Parameter number_parameter(std::string_view name, int64_t low, int64_t high, int64_t fallback) {
  return {name, fallback, low, high};
}

Parameter word_parameter(std::string_view name, std::vector<std::string_view> words) {
  const auto last = int64_t(words.size()) - 1;
  return {name, 0, 0, last, std::move(words)};
}

Parameter switch_parameter(std::string_view name) { return word_parameter(name, {"no", "yes"}); }

int Operation::find(std::string_view parameter) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name == parameter) return int(i);
  }
  return -1;
}

std::string_view name_of(Sort sort) {
  constexpr std::string_view kNames[] = {"nothing",  "tensor", "capsule",
                                         "callback", "token",  "handle"};
  return kNames[int(sort)];
}

}  // namespace tensorsan
