#include "core/calls/simplification.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/calls/changes.hpp"
#include "core/calls/steps.hpp"
#include "core/calls/variation.hpp"
#include "core/program/printer.hpp"
#include "core/program/repair.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::calls {
namespace {

bool is_invalid(const Program& program, const Recording& recording) {
  return std::ranges::any_of(changes_in(program, recording), &Change::is_invalid);
}

// Restoring one side, while another is still long, may pass what a program can hold.
bool is_too_large(const Step& step) { return count_if_filled(step.shape) > kMaxInputElements; }

// Without the inputs that no call takes, and with nothing written out that changes nothing.
Program tidied(Program program, const Recording& recording) {
  program = repaired(std::move(program));
  std::set<int> passed;
  for (Step& step : program.steps) {
    if (!is_call(step)) continue;
    passed.insert(step.operands.begin(), step.operands.end());
    const Shape given = std::exchange(step.integers, {});
    if (given != integers_of(step, recording.calls[call_index_of(step)])) step.integers = given;
  }
  std::erase_if(program.steps,
                [&](const Step& step) { return is_input(step) && !passed.contains(step.result); });
  if (!program.is_threaded()) program.schedule = {};
  return repaired(std::move(program));
}

// Programs that are each one step simpler, those that take most away first.
class Simplifications {
 public:
  Simplifications(const Program& program, const Recording& recording)
      : program_(program), recording_(recording) {
    for (size_t at = program.steps.size(); at-- > 0;) {
      if (!is_input(program.steps[at])) remove(at);
    }
    reset_everywhere();
    for (size_t at = 0; at < program.steps.size(); ++at) {
      if (is_input(program.steps[at])) simplify_input(at);
      if (is_call(program.steps[at])) simplify_call(at);
    }
  }

  std::vector<Program> all;

 private:
  Program& variant() { return all.emplace_back(program_); }

  void remove(size_t at) {
    std::vector<Step>& steps = variant().steps;
    steps.erase(steps.begin() + at);
  }

  // These are changed in all steps together, and may fail only together.
  void reset_everywhere() {
    for (Step& step : variant().steps) step.thread = Thread::main;
    for (Step& step : variant().steps) {
      if (is_input(step)) step.shape = recording_.arrays[slot_of(step)].shape;
      step.integers.clear();
    }
    for (Step& step : variant().steps) {
      if (is_input(step)) step.arguments[input::kDType] = 0;
    }
    for (Step& step : variant().steps) {
      if (is_input(step)) step.arguments[input::kGuard] = 0;
      if (is_call(step)) step.arguments[call::kGuard] = 0;
    }
    for (Step& step : variant().steps) {
      if (is_call(step)) step.arguments[call::kFill] = 0;
    }
  }

  void simplify_input(size_t at) {
    using namespace input;
    const Step& step = program_.steps[at];
    const RecordedArray& array = recording_.arrays[slot_of(step)];
    if (layout(step) != Layout::owned) {
      variant().steps[at].arguments[kLayout] =
          int(array.is_plain_buffer() ? Layout::owned : Layout::plain);
    }
    for (const Argument argument :
         {kConstant, kElement, kReadOnly, kDType, kBackwards, kWhere, kAxis}) {
      variant().steps[at].arguments[argument] = 0;
    }
    // Code that ignores all strides is a wider bug than code that mishandles one kind.
    if (layout(step) > Layout::transposed && layout(step) <= Layout::huge) {
      Step& strided = variant().steps[at];
      strided.arguments[kLayout] = int(Layout::strided);
      strided.arguments[kConstant] = 0;
    }
    for (size_t axis = 0; axis < step.shape.size(); ++axis) {
      const int64_t recorded = array.shape[axis];
      const int64_t side = step.shape[axis];
      if (side == recorded) continue;
      resize_equal_sides(variant(), recording_, recorded, recorded, true);
      variant().steps[at].shape[axis] = recorded;
      if (is_invalid(program_, recording_))
        resize_equal_sides(variant(), recording_, recorded, side, true);
      for (const int64_t shorter : {int64_t{2}, int64_t{3}, int64_t{5}, side / 8, side / 2}) {
        if (shorter > 0 && shorter < side && side > recorded) shorten(recorded, side, shorter);
      }
    }
  }

  // Keeps the sides and integers that were changed together equal.
  void shorten(int64_t recorded, int64_t side, int64_t shorter) {
    for (Step& step : variant().steps) {
      for (size_t axis = 0; is_input(step) && axis < step.shape.size(); ++axis) {
        if (step.shape[axis] == side && recording_.arrays[slot_of(step)].shape[axis] == recorded)
          step.shape[axis] = shorter;
      }
      std::ranges::replace(step.integers, side, shorter);
    }
  }

  void simplify_call(size_t at) {
    const Step& step = program_.steps[at];
    const RecordedCall& call = recording_.calls[call_index_of(step)];
    for (size_t i = 0; i < step.integers.size(); ++i)
      variant().steps[at].integers[i] = call.integers[i].value;
    for (size_t i = 0; i < call.arrays.size(); ++i) {
      Step own = *maker_of(program_, step.operands[i]);
      if (slot_of(own) == call.arrays[i]) continue;
      own = Step(*own.operation);
      own.arguments[input::kOf] = call.arrays[i];
      own.shape = recording_.arrays[call.arrays[i]].shape;
      std::vector<Step>& steps = variant().steps;
      steps[at].operands[i] = own.result = program_.handle_count();
      steps.insert(steps.begin() + at, own);
    }
  }

  const Program& program_;
  const Recording& recording_;
};

}  // namespace

Program minimize(Program program, const Recording& recording, const StillFails& still_fails) {
  // Set aside, since it is long and the same in every try.
  const std::string json = std::exchange(program.recording_json, {});
  program = tidied(std::move(program), recording);
  std::set<std::string> tried = {to_text(program)};
  const auto adopt = [&](Program candidate) {
    candidate = tidied(std::move(candidate), recording);
    if (std::ranges::none_of(candidate.steps, is_call) || !tried.insert(to_text(candidate)).second)
      return false;
    if (std::ranges::any_of(candidate.steps, is_too_large)) return false;
    if (is_invalid(candidate, recording) && !is_invalid(program, recording)) return false;
    candidate.recording_json = json;
    if (!still_fails(candidate)) return false;
    candidate.recording_json.clear();
    program = std::move(candidate);
    return true;
  };
  while (std::ranges::any_of(Simplifications(Program(program), recording).all, adopt)) {
  }
  program.recording_json = json;
  return program;
}

}  // namespace tensorsan::calls
