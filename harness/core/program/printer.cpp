#include "core/program/printer.hpp"

#include "core/support/format.hpp"

namespace tensorsan {
namespace {

std::string joined(const Shape& numbers, std::string_view separator) {
  std::string list = std::to_string(numbers[0]);
  for (size_t i = 1; i < numbers.size(); ++i) list += text("{}{}", separator, numbers[i]);
  return list;
}

std::string spelling_of(const Parameter& parameter, int64_t value) {
  if (!parameter.words.empty()) return std::string(parameter.words[value]);
  const bool has_alias =
      size_t(value) < parameter.aliases.size() && !parameter.aliases[value].empty();
  return has_alias ? std::string(parameter.aliases[value]) : std::to_string(value);
}

std::string placement_of(const Step& step) {
  std::string line;
  if (step.body_of != kNoHandle) line += text(" in=t{}", step.body_of);
  if (step.thread != Thread::main) line += text(" on={}", kThreadNames[int(step.thread)]);
  if (step.collect_at != 0) line += text(" gc={}", step.collect_at);
  if (step.fail_allocation == kEveryAllocation) line += " fail=each";
  if (step.fail_allocation > 0) line += text(" fail={}", step.fail_allocation);
  std::string_view lead = " switch=";
  for (const Switch& change : step.switches) {
    line += text("{}{}:{}", lead, change.point, kThreadNames[int(change.thread)]);
    lead = ",";
  }
  return line;
}

}  // namespace

std::string to_text(const Shape& shape) { return shape.empty() ? "scalar" : joined(shape, "x"); }

std::string to_text(const Step& step) {
  const Operation& operation = *step.operation;
  std::string line = step.result == kNoHandle ? "" : text("t{} = ", step.result);
  line += operation.name;
  for (const int operand : step.operands) line += text(" t{}", operand);
  if (operation.names_runtime) line += (step.operands.empty() ? " " : " to=") + step.runtime;
  if (operation.has_shape) line += " shape=" + to_text(step.shape);
  if (!step.strides.empty()) line += " strides=" + joined(step.strides, ",");
  if (!step.integers.empty()) line += " integers=" + joined(step.integers, ",");
  for (size_t i = 0; i < step.arguments.size(); ++i) {
    const Parameter& parameter = operation.parameters[i];
    const int64_t value = step.arguments[i];
    // A reader needs these even when they are the default.
    const bool telling = i == 0 && !parameter.words.empty() && parameter.words[0] != "no" &&
                         parameter.words[0] != "default" && parameter.words[0] != "plain";
    if (value == parameter.fallback && !telling) continue;
    line += text(" {}={}", parameter.name, spelling_of(parameter, value));
  }
  return line + placement_of(step);
}

std::string to_text(const Program& program) {
  std::string listing = text("tensorsan {}\n", program.recording.empty() ? 1 : kFormatVersion);
  for (const std::string& library : program.libraries) listing += text("with {}\n", library);
  if (!program.blas.empty()) listing += text("blas {}\n", program.blas);
  if (!program.kernels.empty()) listing += text("kernels {}\n", program.kernels);
  if (program.sanitizer) {
    listing += text("sanitizer {}\n", kSanitizerNames[int(*program.sanitizer)]);
  }
  if (const Schedule& schedule = program.schedule; schedule != Schedule{}) {
    listing += text("schedule {} seed={} depth={}\n", kSchedulerNames[int(schedule.scheduler)],
                    schedule.seed, schedule.depth);
  }
  if (program.repeats != 1) listing += text("repeat {}\n", program.repeats);
  if (!program.recording.empty()) listing += text("recording {}\n", program.recording);
  for (const Step& step : program.steps) listing += to_text(step) + "\n";
  // Last, so that a reader meets the steps first.
  constexpr size_t kLineLength = 2000;
  const std::string_view json = program.recording_json;
  for (size_t at = 0; at < json.size(); at += kLineLength) {
    listing += text("|{}|\n", json.substr(at, kLineLength));
  }
  return listing + "end\n";
}

}  // namespace tensorsan
