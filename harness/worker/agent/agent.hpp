#pragma once

#include <span>

#include "core/messages/journal.hpp"
#include "core/values/tensor_view.hpp"
#include "worker/memory/backtrace.hpp"

// The part of a hunt that lives inside each process of the hunted command.
namespace tensorsan::hunt {

// A thread's script frames as raw pointers, cheap enough to take at every free.
struct ScriptStack {
  struct Call {
    const void* code;
    int offset;
  };
  int depth = 0;
  std::array<Call, 12> calls;
};
using Lines = std::vector<Frame>;

// What the agent needs from a script runtime. Any thread may call these, with or without its lock.
struct Interpreter {
  void (*read_stack)(ScriptStack&) = [](ScriptStack& stack) { stack.depth = 0; };
  void (*read_stack_in_free)(ScriptStack&) = read_stack;  // Called at every one.
  // The user's own lines, innermost first; the libraries' if there are none.
  Lines (*name_lines)(const ScriptStack&) = [](const ScriptStack&) { return Lines(); };
  void (*before_free)(Span) = [](Span) {};
  void (*ask_for_safe_point)() = [] {};
  bool (*runs_without_lock)(uintptr_t instruction) = [](uintptr_t) { return false; };
  // Flushes the program's output, and names the variables that lead to `holders`.
  std::string (*last_words)(std::span<const uintptr_t> holders) = nullptr;
};
Interpreter& interpreter();

const Plan& plan();
Counters& counters();
int64_t nanoseconds();
void write(Record record);
void note(const std::string& topic, const std::string& sentence);

// Set when the script has ended. Objects then die in any order, and that order is not judged.
std::atomic<bool>& is_exiting();

// Guards all of the agent's tables, and may be nested. The heap hooks ignore a thread that has it.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  ~Locked();
  static bool by_this_thread();
};

// Where a thread was when something happened.
struct Moment {
  Lines lines;
  Backtrace native = {};

  static Moment now();
  Place as_place(std::string what) const;
};
Lines current_lines();
std::string innermost(const Lines& lines);  // "file:number"

// Hands the failure to the hunt and ends the process. `holders` are objects that the last place of
// the story is about.
[[noreturn]] void fail(Failure failure, std::span<const uintptr_t> holders = {});

// Set on a thread that adds details to a failure. If it fails too, the report ends as it is.
bool& is_reporting();

// The function that a preloaded one of ours stands in front of.
void* next_function(std::atomic<void*>& cache, const char* name);

}  // namespace tensorsan::hunt
