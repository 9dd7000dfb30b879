#pragma once

#include <span>

#include "core/messages/journal.hpp"
#include "core/values/tensor_view.hpp"
#include "worker/agent/moments.hpp"

// The part of a hunt that lives inside each process of the hunted command.
namespace tensorsan::hunt {

// What the agent needs from a script runtime. Any thread may call these, with or without its lock.
struct Interpreter {
  void (*read_stack)(ScriptStack&) = [](ScriptStack& stack) { stack.depth = 0; };
  void (*read_stack_in_free)(ScriptStack&) = read_stack;  // Also in malloc.
  Lines (*name_lines)(const ScriptStack&) = [](const ScriptStack&) { return Lines(); };
  // Grows when code dies that has been named. An older ScriptStack may then mean other lines.
  std::atomic<uint64_t> code_epoch = 0;
  // What Julia is to call in place of this function of the interpreter's; null for the function
  // itself.
  void* (*stand_in_for)(std::string_view symbol) = [](std::string_view) -> void* {
    return nullptr;
  };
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

// Hands the failure to the hunt and ends the process. `holders` are objects that the last place of
// the story is about.
[[noreturn]] void fail(Failure failure, std::span<const uintptr_t> holders = {});

// Whether the hunt has accepted this failure, and the program is to go on behind it.
bool is_excused(const Failure& failure);
// Fails, unless it is excused.
void report(Failure failure, std::span<const uintptr_t> holders = {});
bool is_failing();  // Some thread has called fail().
// Leaves the hunt time to end the whole command, before a parent complains of a lost child.
[[noreturn]] void await_the_end(unsigned seconds = 60);

// Set on a thread that adds details to a failure. If it fails too, the report ends as it is.
bool& is_reporting();

// The function that a preloaded one of ours stands in front of.
void* next_function(std::atomic<void*>& cache, const char* name);

}  // namespace tensorsan::hunt
