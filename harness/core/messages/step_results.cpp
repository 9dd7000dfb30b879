#include "core/messages/step_results.hpp"

#include <algorithm>
#include <span>

#include "core/support/format.hpp"

namespace tensorsan {
namespace {

void store(std::span<char> field, std::string_view words) {
  field[words.copy(field.data(), field.size() - 1)] = '\0';
}

// Tested code shares a process with the log, and may have overwritten a terminator.
std::string load(std::span<const char> field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

}  // namespace

std::string StepResult::describe() const {
  switch (status) {
    case StepStatus::not_reached:
      return "the step was not reached";
    case StepStatus::unfinished:
      return text("`{}` did not finish", operation);
    case StepStatus::refused:
      return text("`{}` was refused: {}{}", operation, exception.empty() ? "" : exception + ": ",
                  reason);
    case StepStatus::skipped:
      return text("`{}` was skipped: {}", operation, reason);
    case StepStatus::ran:
      break;
  }
  return text("`{}` ran", operation);
}

void StepLog::start(size_t steps) {
  count_ = std::min(steps, kMaxSteps);
  clear();
}

void StepLog::clear() {
  for (Entry& entry : std::span(entries_).first(count_)) entry.status = StepStatus::not_reached;
}

void StepLog::record(int index, const Step& step, StepStatus status, std::string_view reason,
                     std::string_view exception) {
  if (size_t(index) >= count_) return;
  Entry& entry = entries_[index];
  entry.status = status;
  store(entry.operation, step.name());
  store(entry.exception, exception);
  store(entry.reason, reason);
}

std::vector<StepResult> StepLog::results() const {
  std::vector<StepResult> results;
  for (const Entry& entry : std::span(entries_).first(std::min(count_, kMaxSteps))) {
    StepResult& result = results.emplace_back();
    if (entry.status == StepStatus::not_reached) continue;
    result = {entry.status, load(entry.operation), load(entry.exception), load(entry.reason)};
  }
  return results;
}

}  // namespace tensorsan
