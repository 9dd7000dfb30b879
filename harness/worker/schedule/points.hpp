#pragma once

#include <functional>

#include "worker/schedule/thread_scheduler.hpp"

// The points inside a step at which a thread can be switched, the collector can run, or an
// allocation can fail. Hooks in the tested libraries report them here.
namespace tensorsan::points {

enum class Kind { allocator, lock, gil, deleter, callback };

// One thread's place in the program that it is running.
struct Position {
  ThreadScheduler* scheduler = nullptr;
  Thread thread = Thread::main;
  int step = 0;
  bool in_library = false;
  int locks_held = 0;
  int passed = 0;
  int collect_in = 0;  // Counts down at each point where a collection could really happen.
  int fail_in = 0;     // Counts down at each allocation.
  bool has_failed = false;
  bool has_collected = false;
  const char* blame = nullptr;
};

// Null on threads that are running no step.
Position*& position();

struct Interpreter {
  bool (*holds_gil)();
  void (*collect)();
  bool has_gil;  // False for free-threaded CPython.
};
void connect(const Interpreter& interpreter);

// For a runtime that has to know while one of its threads waits for another.
using Waiter = void (*)(const std::function<void()>& wait);
void wait_through(Waiter waiter);

void reach(Kind kind, Need need = {});
// Whether this is the allocation that the step must see fail. `is_fair`, if given, can exempt it.
bool allocation_fails(bool (*is_fair)() = nullptr);

// While it lives, the thread is running our code, which has no points.
class Suspended {
 public:
  Suspended();
  Suspended(const Suspended&) = delete;
  ~Suspended();

 private:
  bool was_in_library_;
};

}  // namespace tensorsan::points
