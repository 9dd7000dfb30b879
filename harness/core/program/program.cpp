#include "core/program/program.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

size_t position_of(const Operation& operation, std::string_view parameter) {
  const int position = operation.find(parameter);
  if (position < 0) throw std::logic_error(text("{} has no `{}`", operation.name, parameter));
  return position;
}

std::vector<std::string> names_in(const std::vector<Step>& steps, bool of_products) {
  std::vector<std::string> names;
  for (const Step& step : steps) {
    if (step.runtime.empty() || step.is(Op::multiply) != of_products) continue;
    if (!contains(names, step.runtime)) names.push_back(step.runtime);
  }
  return names;
}

}  // namespace

int64_t element_count(const Shape& shape) {
  if (contains(shape, 0)) return 0;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) return INT64_MAX;
  }
  return count;
}

int64_t count_if_filled(Shape shape) {
  std::ranges::replace(shape, 0, 1);
  return element_count(shape);
}

Step::Step(const Operation& chosen) : operation(&chosen) {
  arguments.reserve(chosen.parameters.size());
  for (const Parameter& parameter : chosen.parameters) arguments.push_back(parameter.fallback);
}

int64_t Step::number(std::string_view parameter) const {
  return arguments[position_of(*operation, parameter)];
}

std::string_view Step::word(std::string_view parameter) const {
  const size_t position = position_of(*operation, parameter);
  return operation->parameters[position].words.at(arguments[position]);
}

Step& Step::set(std::string_view parameter, int64_t value) {
  arguments[position_of(*operation, parameter)] = value;
  return *this;
}

Step& Step::set(std::string_view parameter, std::string_view word) {
  const auto& words = operation->parameters[position_of(*operation, parameter)].words;
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw std::logic_error(text("no {}={}", parameter, word));
  return set(parameter, found - words.begin());
}

bool Program::is_threaded() const {
  return std::ranges::any_of(steps, [](const Step& step) { return step.thread != Thread::main; });
}

bool Program::fails_allocations() const {
  return std::ranges::any_of(steps, [](const Step& step) { return step.fail_allocation != 0; });
}

int Program::handle_count() const {
  int highest = kNoHandle;
  for (const Step& step : steps) highest = std::max(highest, step.result);
  return highest + 1;
}

std::vector<std::string> Program::runtimes() const { return names_in(steps, false); }
std::vector<std::string> Program::backends() const { return names_in(steps, true); }

}  // namespace tensorsan
