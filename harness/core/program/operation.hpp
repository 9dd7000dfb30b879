#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tensorsan {

// What a handle names. A token is a hook, a hook scope or a keeper.
enum class Sort { none, tensor, capsule, callback, token, any };

// What a step does to its first operand; it decides which steps may overlap on other threads.
enum class Effect { uses, changes, ends, runs_alone };

// A `name=value` argument: an integer in a range, or one of `words` (stored as its index).
struct Parameter {
  std::string_view name;
  int64_t fallback = 0;
  int64_t low = 0;
  int64_t high = 0;
  std::vector<std::string_view> words = {};
  // Other spellings of the numbers from 0 on; an empty one is no spelling.
  std::span<const std::string_view> aliases = {};
};

Parameter number_parameter(std::string_view name, int64_t low, int64_t high, int64_t fallback);
// The first word is the default, and the minimiser prefers earlier words.
Parameter word_parameter(std::string_view name, std::vector<std::string_view> words);
Parameter switch_parameter(std::string_view name);

struct Operation {
  std::string_view name;
  std::string_view summary;
  Sort result = Sort::none;
  std::vector<Sort> operands = {};
  std::vector<Parameter> parameters = {};
  Effect effect = Effect::uses;
  bool names_runtime = false;
  bool has_shape = false;
  bool has_strides = false;  // Its shape is then raw too: any numbers will do.

  // The position of a parameter, or -1.
  int find(std::string_view parameter) const;
};

std::span<const Operation> all_operations();
const Operation* find_operation(std::string_view name);
std::string_view name_of(Sort sort);

// A way for memory to pass between runtimes: what the source must offer, and the consumer's entry.
struct Route {
  std::string_view name;
  std::string_view offer;
  std::string_view entry;
};
std::span<const Route> all_routes();

}  // namespace tensorsan
