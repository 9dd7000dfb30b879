// The steps that replay a recording, and the runs that a program of them takes.
#include "worker/executor/steps/calls.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/calls/changes.hpp"
#include "core/calls/exemptions.hpp"
#include "core/calls/input_layout.hpp"
#include "core/calls/steps.hpp"
#include "core/calls/variation.hpp"
#include "core/program/descriptor.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "worker/calls/access_watch.hpp"
#include "worker/calls/code_pages.hpp"
#include "worker/calls/inputs.hpp"
#include "worker/calls/leaks.hpp"
#include "worker/calls/outputs.hpp"
#include "worker/executor/faults.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/memory/guarded_heap.hpp"
#include "worker/memory/heap.hpp"

namespace tensorsan {
namespace {

using namespace calls;

// More than any varied call needs. An integer argument can ask for terabytes.
constexpr size_t kLongestAllocation = size_t{256} << 20;
constexpr size_t kLongestCopiedInput = size_t{1} << 22;
// Taken during a call, so that a callee which releases its argument too often does not free it.
constexpr int64_t kSpareReferences = 16;

CallRun* current_run = nullptr;

CallRun& run_of_step() {
  if (current_run == nullptr) throw StepContext::Skip{"its program has no recording"};
  if (!current_run->recording.obstacle.empty())
    throw StepContext::Skip{current_run->recording.obstacle};
  return *current_run;
}

class Input : public PythonObject {
 public:
  Input(MadeInput made, const Step& by)
      : PythonObject(std::move(made.array)), memory(made.memory), step(by) {}

  std::string bytes() const {
    const bool is_short = memory.size() > 0 && memory.size() <= kLongestCopiedInput;
    return is_short ? std::string(reinterpret_cast<const char*>(memory.begin), memory.size()) : "";
  }

  void enlarge(Container container) {
    // Far enough that no allocator can leave the elements where they are.
    const int64_t count = 4096 + 2 * element_count(step.shape);
    const py::Ref held = py::Ref::own(PyList_New(1));
    PyObject* const array = object_.release();
    PyList_SetItem(held.get(), 0, array);
    const std::shared_ptr<void> take_back(nullptr,
                                          [&](void*) { object_ = py::Ref::borrow(array); });
    python_helper("inputs", "enlarge")(kContainerNames[int(container)], held, count);
  }

  const Span memory;
  const Step& step;
};

class CallResult : public PythonObject {
 public:
  CallResult(py::Ref result, const Step& by) : PythonObject(std::move(result)), step(by) {}
  const Step& step;
};

guarded_heap::Placement placement_for(const CallRun& run, int64_t guard, int64_t fill) {
  return {.coverage = run.guards_heap ? guarded_heap::Coverage::every_block
                                      : guarded_heap::Coverage::nothing,
          .side = Guard(guard),
          .fill = kFills[fill],
          .longest = kLongestAllocation};
}

void run_input(StepContext& context) {
  const CallRun& run = run_of_step();
  const Step& step = context.step;
  Held held = context.call([&] {
    const py::Gil gil;
    // For an array that its own library allocates.
    std::optional<guarded_heap::Scope> scope;
    if (input::layout(step) == Layout::owned)
      scope.emplace(placement_for(run, step.arguments[input::kGuard], 0));
    MadeInput made = make_input(step, run.recording.arrays[slot_of(step)], run.nudge_seed);
    if (run.passed_as_bytes.contains(step.result))
      made.array = python_helper("inputs", "bytes_of")(made.array);
    return std::make_shared<Input>(std::move(made), step);
  });
  context.make(std::move(held), nullptr, {});
}

// One `call` step. It lives while the GIL is held.
class Call {
 public:
  Call(StepContext& context, CallRun& run)
      : context_(context),
        run_(run),
        step_(context.step),
        recorded_(run.recording.calls[call_index_of(step_)]) {
    for (size_t i = 0; i < recorded_.arrays.size(); ++i)
      inputs_.push_back(&static_cast<Input&>(*context.operand(i).held));
  }

  py::Ref make(std::vector<py::Ref>& objects, CallOutcome& outcome) {
    std::vector<std::string> before;
    before.reserve(inputs_.size());
    for (const Input* input : inputs_) before.push_back(input->bytes());
    py::Ref result = invoke(objects);
    outcome.raised = false;
    for (size_t i = 0; i < inputs_.size() && run_.reads_outputs; ++i) {
      const Input& input = *inputs_[i];
      const RecordedArray& array = run_.recording.arrays[recorded_.arrays[i]];
      if (input.memory.size() > 0)
        guarded_heap::check_slack(reinterpret_cast<void*>(input.memory.begin));
      const bool is_written = array.is_written || input.bytes() != before[i];
      // Elements that share their memory cannot hold different results. An argument that is
      // returned may have been written with the values that it had.
      if (is_written || result.get() == input.python())
        outcome.raised = outcome.raised || effective_layout(input.step, array) == Layout::broadcast;
      if (!is_written) continue;
      // A function that returns its result may leave anything in an argument that it works in.
      outcome.spoils_later_calls = outcome.spoils_later_calls || !result.is_none();
      // A container, such as a sparse matrix, may replace its arrays instead of writing to them.
      if (result.is_none() && !array.is_structural)
        read_outputs(py::Ref::borrow(input.python()), text("a{}", recorded_.arrays[i]),
                     outcome.outputs);
    }
    if (run_.reads_outputs) read_outputs(result, "result", outcome.outputs);
    return result;
  }

 private:
  py::Ref invoke(std::vector<py::Ref>& objects) {
    const guarded_heap::Scope scope(
        placement_for(run_, step_.arguments[call::kGuard], step_.arguments[call::kFill]));
    for (size_t i = objects.size(); i < run_.recording.objects.size(); ++i) {
      objects.push_back(
          python_helper("replay", "load_object")(py::bytes(run_.recording.objects[i])));
    }
    for (const Input* input : inputs_) {
      for (int64_t i = 0; i < kSpareReferences; ++i) Py_IncRef(input->python());
    }
    py::Ref result;
    try {
      result = call_function(objects);
    } catch (const Refusal& refusal) {
      return_spare_references({});
      // A SystemError is one more way to refuse here, not a breach of an exchange protocol.
      throw Refusal{refusal.type == "SystemError" ? "RuntimeError" : refusal.type, refusal.message};
    }
    return_spare_references(result);
    return result;
  }

  py::Ref call_function(const std::vector<py::Ref>& objects) {
    std::vector<py::Ref> arguments;
    arguments.reserve(context_.operands.size() + recorded_.integers.size() + objects.size());
    for (const auto& operand : context_.operands)
      arguments.push_back(py::Ref::borrow(operand->held->python()));
    for (const int64_t integer : integers_of(step_, recorded_))
      arguments.push_back(py::wrap(integer));
    arguments.insert(arguments.end(), objects.begin(), objects.end());
    std::optional<AccessWatch> watch;
    if (run_.watched_call == step_.result) watch.emplace(watched_blocks(), run_.readers);
    try {
      return run_.recording.functions[call_index_of(step_)].call_with(arguments);
    } catch (const std::exception& error) {
      // It has passed through CPython. Without our frames to catch it, the process would abort.
      const std::string title = text(
          "the process aborted, since nothing caught a C++ exception: {}", printable(error.what()));
      die_of(Kind::crash, "abort", title.c_str());
    }
  }

  // Those with an unusual layout, or else all.
  std::vector<Span> watched_blocks() const {
    std::vector<Span> unusual;
    std::vector<Span> all;
    for (const Input* input : inputs_) {
      if (input->memory.size() == 0 || input::is_read_only(input->step)) continue;
      all.push_back(input->memory);
      if (input::layout(input->step) != Layout::plain) unusual.push_back(input->memory);
    }
    return unusual.empty() ? all : unusual;
  }

  void return_spare_references(const py::Ref& result) const {
    for (const Input* input : inputs_) {
      const int64_t owners = result.get() == input->python() ? 2 : 1;
      if (py::reference_count(input->python()) < owners + kSpareReferences) {
        throw Violation{Kind::refcount, "reference-lost",
                        text("it gave up a reference to `{}` that it did not own, so the array "
                             "will be freed while in use",
                             run_.recording.arrays[slot_of(input->step)].name)};
      }
      for (int64_t i = 0; i < kSpareReferences; ++i) Py_DecRef(input->python());
    }
  }

  StepContext& context_;
  CallRun& run_;
  const Step& step_;
  const RecordedCall& recorded_;
  std::vector<const Input*> inputs_;
};

// Whether the call was given nothing that an earlier one had, and so should not affect its result.
bool is_unrelated_to_earlier_calls(const StepContext& context, const CallRun& run) {
  const auto shares_operand = [&](const auto& earlier) {
    const Step& call = context.execution.program().steps[earlier.second.step];
    return std::ranges::find_first_of(call.operands, context.step.operands) != call.operands.end();
  };
  return run.recording.is_one_plain_call() && std::ranges::none_of(run.outcomes, shares_operand);
}

void run_call(StepContext& context) {
  CallRun& run = run_of_step();
  context.blame.add_site(run.recording.sites[call_index_of(context.step)]);
  const auto raised_before = [&](const auto& earlier) {
    return earlier.second.raised && earlier.second.step < context.index;
  };
  if (run.is_in_order && std::ranges::any_of(run.outcomes, raised_before))
    context.blame.add_trait(kAfterRaisingTrait);
  (is_unrelated_to_earlier_calls(context, run) ? run.last_unrelated_call : run.last_change) =
      context.index;
  // The maps change only here, under the model's lock.
  CallOutcome& outcome =
      run.outcomes[context.step.result] = {.step = context.index, .raised = true, .outputs = {}};
  std::vector<py::Ref>& objects = run.objects[context.step.thread];
  Held held = context.attempt([&] {
    const py::Gil gil;
    return std::make_shared<CallResult>(Call(context, run).make(objects, outcome), context.step);
  });
  context.make(std::move(held), nullptr, {});
}

void examine(StepContext& context) {
  CallRun& run = run_of_step();
  const Step& call = static_cast<CallResult&>(*context.operand().held).step;
  context.blame.add_site(run.recording.sites[call_index_of(call)]);
  if (!run.reads_outputs) return;
  Outcomes now = {{call.result, {}}};
  context.call([&] {
    const py::Gil gil;
    read_outputs(py::Ref::borrow(context.operand().held->python()), "result",
                 now[call.result].outputs);
  });
  // Memory outside the guarded heap shows that it was freed only by changing.
  const Outcomes earlier = {*run.outcomes.find(call.result)};
  if (run.last_change > earlier.begin()->second.step) return;
  const auto changed = differences(now, earlier, 0);
  if (changed.empty()) return;
  const std::string how = describe(changed[0], now, earlier);
  if (run.last_unrelated_call <= earlier.begin()->second.step) {
    throw Violation{Kind::use_after_free, "dangling-result",
                    "the result changed when its owner was dropped: " + how};
  }
  const std::string& path = now[call.result].outputs[changed[0].output].path;
  // An object or a dict may be a registry or a cache, which is meant to change.
  if (path.find_first_of(".'") != std::string::npos) return;
  Failure failure = {Kind::wrong_value, context.blame.signature(kOverwrittenCheck),
                     "a call on other arrays overwrote the earlier result: " + how, context.index};
  failure.output = path;
  context.execution.fail(std::move(failure));
}

void enlarge(StepContext& context) {
  CallRun& run = run_of_step();
  auto& input = static_cast<Input&>(*context.operand().held);
  run.last_change = context.index;
  context.call([&] {
    const py::Gil gil;
    const guarded_heap::Scope scope(placement_for(run, 0, 0));
    input.enlarge(run.recording.arrays[slot_of(input.step)].container);
  });
}

void confine_once() {
  [[maybe_unused]] static const bool is_confined = (python_helper("replay", "confine")(), true);
}

void publish_late_imports() {
  static Py_ssize_t known = 0;
  const Py_ssize_t modules = PyDict_Size(PyImport_GetModuleDict());
  if (std::exchange(known, modules) != modules) python_helper("late_imports", "publish")();
}

// Runs programs of calls for the oracles that compare runs.
class CallRunner {
 public:
  explicit CallRunner(WorkerState& state) : state_(state) {}

  std::optional<Failure> operator()(const Program& program, CallRun& run, Threads threads) {
    Execution execution(state_, program, {}, Execution::Purpose::checking);
    current_run = &run;
    run.is_in_order = !program.is_threaded();
    if (threads == Threads::in_order) {
      execution.run_in_order();
      points_ = execution.points_passed();
    } else {
      execution.run_on_threads(points_);
    }
    steps_checked = execution.steps_checked();
    // Dropping objects that are known to be corrupt would only hide the cause behind a crash.
    if (execution.failure() && state_.outcome.must_restart) {
      state_.outcome.failure = execution.failure();
      state_.report();
      _exit(0);
    }
    run.objects.clear();
    execution.tear_down();
    current_run = nullptr;
    return execution.failure();
  }

  int steps_checked = 0;

 private:
  WorkerState& state_;
  int points_ = 0;
};

}  // namespace

void prepare_for_calls() {
  guarded_heap::intercept_allocators();
  guarded_heap::on_misuse([](const guarded_heap::Misuse& misuse) {
    die_of(misuse.kind, misuse.check, misuse.title.data(), misuse.block.span.begin);
  });
}

Outcomes run_calls(WorkerState& state, const Program& program, Thoroughness thoroughness) {
  confine_once();
  LoadedRecording& recording = recording_for(program);
  const bool explains = thoroughness == Thoroughness::explaining;
  CallRunner runner(state);
  const RunOnce run = std::ref(runner);
  std::optional<Failure>& failure = state.outcome.failure;

  const LeakCheck leaks(thoroughness > Thoroughness::quick);
  // What a function that trusts its caller returns may lie anywhere.
  CallRun varied = {.recording = recording,
                    .reads_outputs = std::ranges::none_of(recording.calls, trusts_its_caller)};
  heap::record_history(explains);
  failure = run(program, varied, Threads::in_order);
  state.progress->steps += runner.steps_checked;
  if (!failure && program.is_threaded()) failure = run(program, varied, Threads::as_scheduled);
  heap::record_history(false);
  if (!failure && !program.is_threaded() && thoroughness != Thoroughness::without_leaks) {
    failure = leaks.finish(program, recording, run, !explains, explains);
  }
  if (!failure) failure = check_results(program, recording, varied.outcomes, run, explains);
  publish_late_imports();
  return std::move(varied.outcomes);
}

void survey_calls(WorkerState& state, const Job& job) {
  confine_once();
  state.outcome.code_pages = code_pages_of([&] {
    for (const uint64_t offset : job.recordings) {
      CallRun run = {.recording = load_recording(job.recordings_file, offset),
                     .guards_heap = false,
                     .reads_outputs = false};
      CallRunner{state}(recorded_program(run.recording), run, Threads::in_order);
    }
  });
}

std::span<const StepHandler> call_steps() {
  static constexpr StepHandler kSteps[] = {
      {Op::input, run_input}, {Op::call, run_call}, {Op::examine, examine}, {Op::enlarge, enlarge}};
  return kSteps;
}

}  // namespace tensorsan
