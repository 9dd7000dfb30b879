#pragma once

#include <cstdint>
#include <optional>

#include "worker/memory/backtrace.hpp"

// Follows every allocation and free in the process, through the sanitizer's hooks.
namespace tensorsan::heap {

void start_watching();

// Grows when something leaks: live blocks under a sanitizer, live bytes without one.
int64_t in_use();

// TSan has no quarantine and no poison, so blocks of interest are watched for their free.
// A ticket lasts until forget_watches(); -1 means that too many are watched.
int watch(uintptr_t block);
bool was_freed(int ticket);
void forget_watches();

struct Event {
  int step = -1;
  Backtrace stack;
};
struct History {
  uintptr_t begin = 0;
  size_t size = 0;
  Event made;
  Event freed;
  bool is_freed = false;
};

// Keeps a stack for every allocation and free. Slow, so only the last replay of a finding does.
void record_history(bool enabled);
void set_step(int step);
int step();
// For blocks that the sanitizer does not see.
void record_made(uintptr_t block, size_t size);
void record_freed(uintptr_t block);
const History* history_of(uintptr_t address);
// How many allocations were recorded so far; and where the first of a range of them that was not
// freed was made.
size_t history_length();
std::optional<Event> first_survivor(size_t first, size_t end);

}  // namespace tensorsan::heap
