#pragma once

#include <memory>
#include <span>

#include "core/program/program.hpp"

namespace tensorsan {

// A switch point, at which the running thread has stopped.
struct Choice {
  // Never empty. The threads that could go on now: their step's prerequisites are done, and no
  // stopped thread holds the GIL or the mutex that they are about to take.
  std::span<const Thread> ready;
  // One of `ready`: within a step the same thread, and otherwise the one with the earliest step.
  Thread usual;
  int step;   // The step of the thread that has stopped.
  int point;  // Counted from 1 within that step. Point 0 lies before it.
};

// Decides which thread runs after each switch point. One policy serves one run of one program.
//
// Every answer other than `usual` is recorded, and written into a reproducer as `switch=`. So a
// finding replays without its policy or its seed.
class Policy {
 public:
  virtual ~Policy() = default;

  // Returns one of `choice.ready`. The answer may depend only on the program's schedule and on the
  // choices so far, never on time or addresses.
  //
  // Calls come from any thread, but one at a time, and often from inside a library's malloc or
  // lock. So it must not allocate, block, throw or call Python.
  virtual Thread choose(const Choice& choice) = 0;
};

// `points` is about how many switch points the program has. Null for Scheduler::free.
std::unique_ptr<Policy> make_policy(const Program& program, int points);

}  // namespace tensorsan
