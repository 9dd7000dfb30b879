#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "worker/checks.hpp"
#include "worker/steps.hpp"

namespace tensorsan {
namespace {

constexpr int kChildHasReported = 90;

// Registered as the worker is loaded, so it runs after every tested library's exit handlers.
Stage* exiting_stage = nullptr;
[[maybe_unused]] const int kRegistered = std::atexit([] {
  if (exiting_stage == nullptr) return;
  exiting_stage->report();
  _exit(0);
});

void drop_each(Turn& turn, std::string_view trait, bool audited) {
  static const Step drop(*find_operation("drop"));
  Execution& execution = turn.execution;
  while (!execution.handles.empty() && !execution.failure) {
    Turn dropping(execution, drop, turn.index);
    dropping.blame.add_trait(trait);
    release(dropping, execution.take(execution.handles.begin()->first), "plain");
    if (audited) audit(dropping);
  }
}

void hand_over_outcome(Turn& turn) {
  turn.stage.outcome.failure = turn.execution.failure;
  turn.stage.outcome.spent = true;
}

[[noreturn]] void live_as_child(Turn& turn) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  audit(turn);
  drop_each(turn, "after-fork", true);
  if (!turn.execution.failure) _exit(0);
  hand_over_outcome(turn);
  turn.stage.report();
  _exit(kChildHasReported);
}

void fork_and_drop(Turn& turn) {
  for (const auto& runtime : turn.stage.runtimes) {
    if (runtime->info.can("runs_threads")) throw Turn::Skip{"a library does not support fork"};
  }
  turn.blame.add_trait("after-fork");
  const int64_t child = turn.call([] {
    const py::Gil gil;
    return py::support("fork")().integer();
  });
  if (child == 0) live_as_child(turn);
  int status = 0;
  while (waitpid(pid_t(child), &status, 0) < 0 && errno == EINTR) {
  }
  // The child has reported, or has left its crash in the log.
  if (status != 0) _exit(1);
}

void end_interpreter(Turn& turn) {
  Execution& execution = turn.execution;
  if (turn.position.conductor != nullptr) throw Turn::Skip{"it ran with the steps in order"};
  turn.blame.add_trait("after-exit");
  *execution.self = nullptr;
  // Python's objects die with the interpreter, as a script's globals do.
  std::vector<std::shared_ptr<Handle>> globals;
  for (auto& [id, handle] : execution.handles) {
    if (handle->held->python() == nullptr) continue;
    turn.accuse_links(*handle);
    globals.push_back(std::move(handle));
  }
  std::erase_if(execution.handles, [](const auto& entry) { return !entry.second; });
  turn.call([&] {
    for (const auto& handle : globals)
      py::support("keep_global")(py::Ref::borrow(handle->held->python()));
    globals.clear();
    if (turn.step.is_on("threads")) py::support("start_daemon")();
    Py_FinalizeEx();
  });
  drop_each(turn, "after-exit", false);
  turn.stage.progress->steps += execution.steps_checked;
  hand_over_outcome(turn);
  exiting_stage = &turn.stage;
  turn.call([] { std::exit(0); });
}

}  // namespace

std::span<const StepHandler> ending_steps() {
  static constexpr StepHandler kSteps[] = {{"fork", fork_and_drop}, {"exit", end_interpreter}};
  return kSteps;
}

}  // namespace tensorsan
