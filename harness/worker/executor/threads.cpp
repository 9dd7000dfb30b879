#include <algorithm>
#include <thread>

#include "worker/executor/execution.hpp"
#include "worker/memory/sanitizer.hpp"
#include "worker/schedule/step_order.hpp"

namespace tensorsan {

void Execution::run_thread(Thread thread, ThreadScheduler& scheduler,
                           const std::vector<std::vector<int>>& needs) {
  int last = -1;
  for (int index = 0; index < int(program_.steps.size()); ++index) {
    const Step& step = program_.steps[index];
    if (step.thread != thread || step.body_of != kNoHandle) continue;
    if (last < 0) {
      scheduler.arrive(thread, index, {needs[index]});
    } else {
      scheduler.yield(thread, index, 0, {needs[index]}, false);
    }
    // A real program would need a lock or a queue to pass a tensor on, and TSan would see that.
    for (const int earlier : needs[index]) sanitizer::happens_after(&program_.steps[earlier]);
    run_step(index, {}, &scheduler);
    sanitizer::happens_before(&step);
    scheduler.finish_step(index);
    last = index;
  }
  if (last >= 0) scheduler.leave(thread, last, last_point_[int(thread)] + 1);
}

void Execution::run_on_threads(int points) {
  const auto needs = prerequisites_of(program_);
  ThreadScheduler scheduler(program_, make_policy(program_, points), *state_.progress);
  const auto uses = [&](Thread thread) {
    return std::ranges::find(program_.steps, thread, &Step::thread) != program_.steps.end();
  };
  uses_autograd_thread_ = uses(Thread::autograd);

  std::vector<py::Ref> python_threads;
  for (const Thread thread : {Thread::python1, Thread::python2, Thread::autograd}) {
    if (!uses(thread)) continue;
    const py::Ref body = py::function([&, thread](const std::vector<py::Ref>&) {
      {
        const py::WithoutGil unlocked;
        run_thread(thread, scheduler, needs);
      }
      return py::none();
    });
    python_threads.push_back(py::support("start_thread")(body, kThreadNames[int(thread)]));
  }
  {
    const py::WithoutGil unlocked;
    std::vector<std::jthread> native_threads;
    for (const Thread thread : {Thread::native1, Thread::native2}) {
      if (uses(thread))
        native_threads.emplace_back([&, thread] { run_thread(thread, scheduler, needs); });
    }
    run_thread(Thread::main, scheduler, needs);
  }
  for (const py::Ref& thread : python_threads) thread.attribute("join")();
}

}  // namespace tensorsan
