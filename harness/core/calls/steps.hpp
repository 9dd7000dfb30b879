#pragma once

#include <algorithm>

#include "core/operations/calls.hpp"
#include "core/program/program.hpp"

// Typed access to the steps of a program of calls.
namespace tensorsan::calls {

inline bool is_input(const Step& step) { return step.is(Op::input); }
inline bool is_call(const Step& step) { return step.is(Op::call); }
inline bool is_examine(const Step& step) { return step.is(Op::examine); }
inline bool is_enlarge(const Step& step) { return step.is(Op::enlarge); }

// Which of the recording's arrays an `input` stands for, and which of its calls a `call` makes.
inline int slot_of(const Step& step) { return int(step.arguments[input::kOf]); }
inline int call_index_of(const Step& step) { return int(step.arguments[call::kAt]); }

namespace input {
inline Layout layout(const Step& step) { return Layout(step.arguments[kLayout]); }
inline Constant constant(const Step& step) { return Constant(step.arguments[kConstant]); }
inline Element element(const Step& step) { return Element(step.arguments[kElement]); }
inline Where where(const Step& step) { return Where(step.arguments[kWhere]); }
inline bool is_read_only(const Step& step) { return step.arguments[kReadOnly] != 0; }
inline bool guards_before(const Step& step) { return step.arguments[kGuard] != 0; }
}  // namespace input

inline bool is_constant_along(const Step& step, int axis) {
  const Constant constant = input::constant(step);
  return constant == Constant::all ||
         (constant == Constant::axis &&
          step.arguments[input::kAxis] % int(step.shape.size()) == axis);
}

// The step that makes a handle of a valid program.
inline const Step* maker_of(const Program& program, int handle) {
  return &*std::ranges::find(program.steps, handle, &Step::result);
}

}  // namespace tensorsan::calls
