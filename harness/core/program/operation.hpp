#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/program/choices.hpp"
#include "core/program/op.hpp"

namespace tensorsan {

class Draft;
class Random;
struct DraftHandle;
struct DType;
struct Step;
struct ViewPlan;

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

template <ParameterChoice Enum>
Parameter choice_parameter() {
  const auto& [name, words] = kSpelling<Enum>;
  return word_parameter(name, {words.begin(), words.end()});
}

// Operations that scenarios draw from as a whole, so that a new member needs no scenario of its
// own.
enum class Group { none, view, kernel, owner_change, gpu_work };

// All that is known of an operation outside the worker. The definitions are in core/operations.
struct Operation {
  Op id;
  std::string_view name;
  std::string_view summary;
  Sort result = Sort::none;
  std::vector<Sort> operands = {};
  std::vector<Parameter> parameters = {};
  Effect effect = Effect::uses;
  bool names_runtime = false;
  bool has_shape = false;
  bool has_strides = false;  // Its shape is then raw too: any numbers will do.
  // Its operands, integers and shape follow a recording, so the usual limits do not apply.
  bool follows_recording = false;

  // How it is generated.
  Group group = Group::none;
  int weight = 1;  // Within its group.
  // Which operands are worth trying. Null accepts all.
  bool (*suits)(const DraftHandle&) = nullptr;
  // Draws the arguments of the step that the draft has just added. Null keeps the defaults.
  void (*draw)(Draft&, Step&) = nullptr;

  // Its effect on the value model.
  // For a view: edits `plan.elements`, which starts as the operand, and says whether it applies.
  bool (*view_rule)(const Step&, ViewPlan& plan) = nullptr;
  // The type of the result. Null, or a null answer, means that of the operand.
  const DType* (*result_dtype)(const Step&) = nullptr;

  // The position of a parameter, or -1.
  int find(std::string_view parameter) const;
};

std::span<const Operation> all_operations();
const Operation* find_operation(std::string_view name);
// Not for Op::view, which many operations share.
const Operation& operation_of(Op id);
const Operation& pick_operation(Group group, Random& random);
std::string_view name_of(Sort sort);

}  // namespace tensorsan
