#include "scenarios/generators.hpp"

namespace tensorsan::generators {

void spread_over_threads(Draft& draft) {
  Random& random = draft.random;
  // The last holders let go at about the same time: that is when lifetimes race.
  while (const auto handle = draft.pick(Sort::any)) draft.add(Op::drop, {*handle});

  std::vector<Thread> threads = {Thread::main, random.pick({Thread::native1, Thread::python1})};
  if (random.one_in(2)) threads.push_back(random.pick({Thread::native2, Thread::python2}));
  if (random.one_in(8) && draft.pick_runtime_that_can("backward") != nullptr) {
    threads.push_back(Thread::autograd);
  }
  for (Step& step : draft.program.steps) {
    const bool may_move = step.body_of == kNoHandle && step.operation->effect != Effect::runs_alone;
    if (may_move) step.thread = random.pick(threads);
    if (step.is(Op::drop)) step.set(random.one_in(3) ? DropMode::plain : DropMode::nogil);
  }
  if (!draft.program.is_threaded()) return;
  const Scheduler scheduler = random.pick(
      {Scheduler::pct, Scheduler::pct, Scheduler::random, Scheduler::random, Scheduler::free});
  draft.program.schedule = {scheduler, random.next() >> 33, int(random.between(1, 4))};
}

}  // namespace tensorsan::generators
