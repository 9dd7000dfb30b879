#include "core/calls/variation.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/calls/changes.hpp"
#include "core/calls/input_layout.hpp"
#include "core/calls/steps.hpp"
#include "core/program/weighted.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::calls {
namespace {

constexpr size_t kMostSteps = 64;
constexpr int64_t kLargestOption = 64;
constexpr int64_t kMostCheapElements = 2048;
constexpr int64_t kMostVariedElements = int64_t{1} << 18;

// A program that is being changed.
struct Subject {
  Program& program;
  const Recording& recording;
  std::string_view function;
  Cost cost;
  Random& random;

  const RecordedArray& array_of(const Step& input) const {
    return recording.arrays[slot_of(input)];
  }
  const RecordedCall& call_of(const Step& call) const {
    return recording.calls[call_index_of(call)];
  }

  // The calls of the function, and now and then the others, whose objects it works on.
  std::vector<Step*> calls() const {
    std::vector<Step*> chosen;
    const bool takes_all = random.one_in(3);
    for (Step& step : program.steps) {
      if (is_call(step) && (takes_all || call_of(step).function == function))
        chosen.push_back(&step);
    }
    return chosen;
  }

  // The inputs of those calls that pass `filter`, or of all calls if they have none.
  template <typename Filter>
  std::vector<Step*> inputs(Filter filter) const {
    std::vector<Step*> all;
    std::vector<Step*> used;
    const std::vector<Step*> users = calls();
    for (Step& step : program.steps) {
      if (!is_input(step) || !filter(step, array_of(step))) continue;
      all.push_back(&step);
      const auto uses = [&](const Step* call) { return contains(call->operands, step.result); };
      if (std::ranges::any_of(users, uses)) used.push_back(&step);
    }
    return used.empty() ? all : used;
  }

  // One of them, or all.
  template <typename Filter>
  std::vector<Step*> some_inputs(Filter filter, int odds_of_all) const {
    const std::vector<Step*> chosen = inputs(filter);
    return chosen.empty() || random.one_in(odds_of_all) ? chosen : std::vector{random.pick(chosen)};
  }
};

bool is_free(const Step&, const RecordedArray& array) { return !array.is_structural; }
bool has_numbers(const Step& step, const RecordedArray& array) {
  return is_free(step, array) && array.dtype != nullptr;
}

void change_layout(Subject& subject) {
  using enum Layout;
  Random& random = subject.random;
  // Several tries, since most layouts do not apply to a vector or to a PyTorch tensor.
  for (int tries = 0; tries < 6; ++tries) {
    const Layout layout =
        subject.cost == Cost::any && random.one_in(40)
            ? huge
            : random.pick({strided, strided, transposed, transposed, reversed, cropped, permuted,
                           broadcast, broadcast, offset, column, column, packed, misaligned,
                           swapped, swapped, conjugated, dlpack});
    const auto axis = int64_t(random.below(12));
    const Constant constant = random.pick({Constant::axis, Constant::all});
    const auto with_layout = [&](Step step) {
      step.arguments[input::kLayout] = int(layout);
      step.arguments[input::kAxis] = step.shape.empty() ? 0 : axis % int64_t(step.shape.size());
      if (layout == broadcast) step.arguments[input::kConstant] = int(constant);
      return step;
    };
    const auto applies = [&](const Step& step, const RecordedArray& array) {
      return layout_applies(layout, with_layout(step), array) &&
             !(array.is_structural && layout == broadcast);
    };
    const std::vector<Step*> chosen = subject.some_inputs(applies, 4);
    for (Step* step : chosen) *step = with_layout(*step);
    if (!chosen.empty()) return;
  }
}

void make_read_only(Subject& subject) {
  // PyTorch has no read-only tensors.
  const auto can_be = [](const Step&, const RecordedArray& array) {
    return array.container != Container::torch;
  };
  for (Step* step : subject.some_inputs(can_be, 2)) {
    step->arguments[input::kReadOnly] = 1;
    if (input::layout(*step) == Layout::owned) step->arguments[input::kLayout] = int(Layout::plain);
  }
}

int64_t pick_side(Subject& subject, int64_t recorded) {
  Random& random = subject.random;
  // For each program that tries them, these two find several times as many bugs as other sizes.
  if (random.one_in(3)) return random.between(0, 1);
  if (!random.one_in(3)) {
    return std::max<int64_t>(0, random.pick<int64_t>({0, 1, 2, 2, 3, recorded - 1, recorded + 1,
                                                      recorded / 2, 2 * recorded}));
  }
  // Around the widths of vectors and tiles, and past the counts at which code changes its method.
  const int power = int(subject.cost == Cost::any && random.one_in(3) ? random.between(7, 17)
                                                                      : random.between(2, 6));
  return (int64_t{1} << power) + random.between(-1, 1);
}

bool is_affordable(const Subject& subject) {
  const int64_t most = subject.cost == Cost::any ? kMostVariedElements : kMostCheapElements;
  return std::ranges::all_of(subject.program.steps, [&](const Step& step) {
    if (!is_input(step)) return true;
    return count_if_filled(step.shape) <=
           std::max(most, element_count(subject.array_of(step).shape));
  });
}

void change_sizes(Subject& subject, bool keeps_equal_sides) {
  Random& random = subject.random;
  const auto has_axes = [](const Step& step, const RecordedArray& array) {
    return is_free(step, array) && !array.shape.empty();
  };
  const std::vector<Step*> inputs = subject.inputs(has_axes);
  if (inputs.empty()) return;
  const std::vector<Step> before = subject.program.steps;
  Step& step = *random.pick(inputs);
  const Shape& recorded = subject.array_of(step).shape;
  const size_t chosen = random.below(recorded.size());
  const int64_t side = pick_side(subject, recorded[chosen]);
  const bool takes_all_axes = random.one_in(5);
  const bool and_integers = !random.one_in(3);
  const bool keeps_square = random.one_in(2);
  for (size_t axis = 0; axis < recorded.size(); ++axis) {
    const bool is_taken = axis == chosen || takes_all_axes;
    if (keeps_equal_sides && is_taken) {
      resize_equal_sides(subject.program, subject.recording, recorded[axis], side, and_integers);
    } else if (is_taken || (keeps_square && recorded[axis] == recorded[chosen])) {
      step.shape[axis] = side;
    }
  }
  if (!is_affordable(subject)) subject.program.steps = before;
}

void change_equal_sides(Subject& subject) { change_sizes(subject, true); }
void change_one_size(Subject& subject) { change_sizes(subject, false); }

void change_type(Subject& subject) {
  Random& random = subject.random;
  const std::vector<Step*> inputs = subject.inputs(has_numbers);
  if (inputs.empty()) return;
  const Step& chosen = *random.pick(inputs);
  const RecordedArray& array = subject.array_of(chosen);
  if (array.is_plain_buffer()) return;
  // The list starts with the commonest types, which most functions take.
  const auto type = random.between(1, random.one_in(3) ? int64_t(kInputDTypes.size()) - 1 : 6);
  if (kInputDTypes[type] == (array.container == Container::torch ? "longdouble" : "bfloat16"))
    return;
  const bool is_alone = random.one_in(4);
  for (Step& step : subject.program.steps) {
    if (!is_input(step) || (is_alone && &step != &chosen)) continue;
    const RecordedArray& other = subject.array_of(step);
    if (other.dtype == array.dtype && other.container == array.container && !other.is_structural) {
      step.arguments[input::kDType] = type;
    }
  }
}

// Code that is written once for each type often mishandles a layout in one of them.
void change_type_and_layout(Subject& subject) {
  change_type(subject);
  change_layout(subject);
}

void change_elements(Subject& subject) {
  Random& random = subject.random;
  for (Step* step : subject.some_inputs(has_numbers, 8)) {
    const bool is_float = is_floating(*dtype_of(*step, subject.array_of(*step)));
    const Element last = is_float ? Element::denormal : Element::lowest;
    step->arguments[input::kElement] = random.between(int(Element::zero), int(last));
    step->arguments[input::kWhere] = random.between(0, int(Where::all));
  }
}

void change_integer(Subject& subject) {
  Random& random = subject.random;
  std::vector<Step*> calls = subject.calls();
  std::erase_if(calls, [&](const Step* step) { return subject.call_of(*step).integers.empty(); });
  if (calls.empty()) return;
  Step& step = *random.pick(calls);
  step.integers = integers_of(step, subject.call_of(step));
  int64_t& value = step.integers[random.below(step.integers.size())];
  const int64_t modest = std::clamp<int64_t>(value, -1000, 1000);
  value =
      subject.cost == Cost::any && random.one_in(6)
          ? random.pick<int64_t>({INT32_MAX, int64_t{INT32_MAX} + 1, INT32_MIN, int64_t{1} << 32,
                                  int64_t{1} << 62, INT64_MAX, INT64_MIN, 65536})
          : random.pick<int64_t>({0, 0, 1, -1, -1, 2, modest - 1, modest + 1, modest + 1,
                                  -modest - 1, 2 * modest + 1, random.between(3, 40),
                                  -random.between(2, 40)});
}

// Options such as a window, its stride and its padding meet their edge cases together, and on an
// array that is small beside them.
void change_several_integers(Subject& subject) {
  Random& random = subject.random;
  for (Step* step : subject.calls()) {
    step->integers = integers_of(*step, subject.call_of(*step));
    for (int64_t& value : step->integers) {
      if (random.one_in(3) && value > -kLargestOption && value < kLargestOption)
        value += random.pick({-1, 1, 1, 2});
    }
    if (step->integers == integers_of(Step(Op::call), subject.call_of(*step)))
      step->integers.clear();
  }
  if (!random.one_in(3)) change_equal_sides(subject);
}

void alias_output(Subject& subject) {
  const std::vector<Step*> calls = subject.calls();
  if (calls.empty()) return;
  Step& step = *subject.random.pick(calls);
  const std::span arrays = std::span(step.operands).first(subject.call_of(step).arrays.size());
  for (int& output : arrays) {
    const Step& written = *maker_of(subject.program, output);
    if (!subject.array_of(written).is_written) continue;
    for (const int other : arrays) {
      const Step& read = *maker_of(subject.program, other);
      if (other != output && read.shape == written.shape &&
          input::layout(read) != Layout::broadcast &&
          subject.array_of(read).dtype_name == subject.array_of(written).dtype_name &&
          subject.random.one_in(2)) {
        output = other;
        return;
      }
    }
  }
}

Step step_on(Op operation, int handle) {
  Step step(operation);
  step.operands = {handle};
  return step;
}

bool has_lifetime_steps(const Program& program) {
  return program.is_threaded() || std::ranges::any_of(program.steps, [](const Step& step) {
           return !is_input(step) && !is_call(step);
         });
}

// Puts `action` on each of `handles` right after its last use, and then reads the results that are
// left.
void follow_last_uses(Program& program, const std::vector<int>& handles, Op action, bool collects) {
  std::vector<Step>& steps = program.steps;
  for (const int handle : handles) {
    const auto last = std::ranges::find_if(steps.rbegin(), steps.rend(), [&](const Step& step) {
      return is_call(step) && contains(step.operands, handle);
    });
    if (last == steps.rend()) continue;
    const auto added = steps.insert(last.base(), step_on(action, handle));
    if (collects) steps.insert(added + 1, Step(Op::collect));
  }
  for (size_t i = 0, count = steps.size(); i < count; ++i) {
    const bool is_kept = action == Op::enlarge || !contains(handles, steps[i].result);
    if (is_call(steps[i]) && is_kept) steps.push_back(step_on(Op::examine, steps[i].result));
  }
}

void drop_early(Subject& subject) {
  if (has_lifetime_steps(subject.program)) return;
  std::vector<int> used;
  for (const Step& step : subject.program.steps) {
    for (const int operand : step.operands) {
      if (!contains(used, operand)) used.push_back(operand);
    }
  }
  if (used.empty()) return;
  if (subject.random.one_in(4)) used = {subject.random.pick(used)};
  follow_last_uses(subject.program, used, Op::drop, subject.random.one_in(3));
}

void enlarge_argument(Subject& subject) {
  if (has_lifetime_steps(subject.program)) return;
  const auto can_grow = [](const Step& step, const RecordedArray& array) {
    return is_free(step, array) && array.container != Container::bytes && !array.requires_grad &&
           !input::is_read_only(step);
  };
  std::vector<int> handles;
  for (Step* step : subject.some_inputs(can_grow, 2)) {
    step->arguments[input::kLayout] = int(Layout::owned);
    handles.push_back(step->result);
  }
  if (!handles.empty()) follow_last_uses(subject.program, handles, Op::enlarge, false);
}

// An owner that grows or recomputes may free what an earlier result still points at.
void call_again(Subject& subject) {
  if (has_lifetime_steps(subject.program)) return;
  std::vector<Step>& steps = subject.program.steps;
  std::vector<Step> calls;
  std::ranges::copy_if(steps, std::back_inserter(calls), is_call);
  Step again = subject.random.pick(calls);
  for (int times = subject.random.pick({1, 1, 2, 6}); times > 0; --times) {
    again.result = subject.program.handle_count();
    steps.push_back(again);
  }
  for (const Step& call : calls) steps.push_back(step_on(Op::examine, call.result));
}

// Whether its values may be put in another order.
bool is_data(const Step& step, const Subject& subject) {
  return is_input(step) && has_numbers(step, subject.array_of(step)) &&
         !is_index_type(subject.array_of(step).dtype) && !subject.array_of(step).is_plain_buffer();
}

// Appends the same steps again, on arrays of their own with other values in them.
void repeat_on_other_arrays(Subject& subject, Thread thread) {
  Program& program = subject.program;
  const int shift = program.handle_count();
  for (Step step : std::vector(program.steps)) {
    step.result += shift;
    for (int& operand : step.operands) operand += shift;
    if (is_call(step)) step.thread = thread;
    if (is_data(step, subject)) step.arguments[input::kBackwards] = 1;
    program.steps.push_back(std::move(step));
  }
}

// A function that returns memory which it keeps for itself overwrites its earlier result.
void call_on_other_arrays(Subject& subject) {
  if (has_lifetime_steps(subject.program) || !subject.recording.is_one_plain_call()) return;
  const int first = subject.program.steps.back().result;
  repeat_on_other_arrays(subject, Thread::main);
  subject.program.steps.push_back(step_on(Op::examine, first));
}

// The second thread has arrays and objects of its own, with other values in them, so only what the
// library shares behind its callers' backs can mix the two up.
void call_from_two_threads(Subject& subject) {
  Program& program = subject.program;
  Random& random = subject.random;
  if (has_lifetime_steps(program) || subject.cost == Cost::cheap) return;
  if (random.one_in(2)) change_equal_sides(subject);
  repeat_on_other_arrays(subject, Thread::python1);
  std::ranges::stable_partition(program.steps, is_input);
  program.schedule = {random.one_in(4) ? Scheduler::free : Scheduler::random, random.next() >> 33,
                      0};
}

// Where the guard pages lie and what fills fresh memory never matter to correct code.
void change_surroundings(Subject& subject) {
  const int64_t guards_before = subject.random.one_in(3) ? 1 : 0;
  const auto fill = int64_t(subject.random.one_in(2) ? 0 : subject.random.below(kReferenceFill));
  for (Step& step : subject.program.steps) {
    if (is_input(step)) step.arguments[input::kGuard] = guards_before;
    if (!is_call(step)) continue;
    step.arguments[call::kGuard] = guards_before;
    step.arguments[call::kFill] = fill;
  }
}

constexpr Weighted<void(Subject&)> kVariations[] = {
    {change_layout, 26},       {change_type_and_layout, 6},
    {change_equal_sides, 16},  {change_one_size, 22},
    {change_type, 4},          {change_elements, 8},
    {change_integer, 10},      {change_several_integers, 6},
    {make_read_only, 3},       {alias_output, 2},
    {drop_early, 3},           {enlarge_argument, 1},
    {call_again, 2},           {call_from_two_threads, 5},
    {call_on_other_arrays, 2}, {change_surroundings, 2}};

// Gives an output that stands in for an input an array of its own again, with the input's values.
void separate_aliases(Program& program, const Recording& recording) {
  for (size_t at = 0; at < program.steps.size(); ++at) {
    if (!is_call(program.steps[at])) continue;
    const std::vector<int>& slots = recording.calls[call_index_of(program.steps[at])].arrays;
    for (size_t i = 0; i < slots.size(); ++i) {
      Step copy = *maker_of(program, program.steps[at].operands[i]);
      if (slot_of(copy) == slots[i]) continue;
      program.steps[at].operands[i] = copy.result = program.handle_count();
      program.steps.insert(program.steps.begin() + at++, std::move(copy));
    }
  }
}

}  // namespace

Program recorded_program(const Recording& recording) {
  Program program;
  program.recording = recording.id;
  std::map<int, int> inputs;
  std::vector<int> results;
  for (const RecordedCall& recorded : recording.calls) {
    Step step(Op::call);
    for (const int slot : recorded.arrays) {
      const auto [input, is_new] = inputs.emplace(slot, int(program.steps.size()));
      step.operands.push_back(input->second);
      if (!is_new) continue;
      Step& made = program.steps.emplace_back(Op::input);
      made.result = input->second;
      made.shape = recording.arrays[slot].shape;
      made.arguments[input::kOf] = slot;
      // A memoryview of guarded memory would not be the type that was passed.
      if (recording.arrays[slot].is_plain_buffer())
        made.arguments[input::kLayout] = int(Layout::owned);
    }
    for (const int earlier : recorded.results) step.operands.push_back(results[earlier]);
    step.arguments[call::kAt] = int64_t(results.size());
    step.result = results.emplace_back(int(program.steps.size()));
    program.steps.push_back(std::move(step));
  }
  return program;
}

void vary(Program& program, const Recording& recording, std::string_view function, Cost cost,
          Random& random) {
  const Program before = program;
  Subject subject = {program, recording, function, cost, random};
  for (int tries = 0; tries < 8 && program == before; ++tries)
    pick_weighted(kVariations, random).apply(subject);
  if (program.steps.size() > kMostSteps) program = before;
  change_surroundings(subject);
}

Program reference_of(const Program& program, const Recording& recording) {
  Program reference;
  reference.recording = program.recording;
  for (Step step : program.steps) {
    step.switches.clear();
    if (is_input(step)) {
      const bool is_buffer = recording.arrays[slot_of(step)].is_plain_buffer();
      if (!is_buffer || input::layout(step) != Layout::owned)
        step.arguments[input::kLayout] = int(Layout::plain);
      if (input::constant(step) != Constant::axis) step.arguments[input::kAxis] = 0;
      step.arguments[input::kReadOnly] = step.arguments[input::kGuard] = 0;
    } else if (is_call(step)) {
      step.arguments[call::kGuard] = 0;
      step.arguments[call::kFill] = kReferenceFill;
    } else {
      continue;
    }
    reference.steps.push_back(std::move(step));
  }
  separate_aliases(reference, recording);
  return reference;
}

void resize_equal_sides(Program& program, const Recording& recording, int64_t recorded, int64_t now,
                        bool and_integers) {
  std::map<int64_t, int64_t> sizes = {{recorded, now}};
  for (Step& step : program.steps) {
    if (!is_input(step) || recording.arrays[slot_of(step)].is_structural) continue;
    const Shape& shape = recording.arrays[slot_of(step)].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == recorded) step.shape[axis] = now;
    }
    if (contains(shape, recorded)) sizes.emplace(element_count(shape), element_count(step.shape));
  }
  for (Step& step : program.steps) {
    if (!is_call(step) || !and_integers) continue;
    const RecordedCall& call = recording.calls[call_index_of(step)];
    for (size_t i = 0; i < call.integers.size(); ++i) {
      // A 0 or a 1 is more often an axis or a flag than a size.
      const auto size = sizes.find(call.integers[i].value);
      if (size == sizes.end() || size->first < 2) continue;
      step.integers = integers_of(step, call);
      step.integers[i] = size->second;
    }
  }
}

}  // namespace tensorsan::calls
