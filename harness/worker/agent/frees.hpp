#pragma once

#include "worker/agent/agent.hpp"

// Sees every free, remembers the script line of the latest, and poisons what is freed.
namespace tensorsan::hunt::frees {

void start();
bool listen_to_sanitizer();  // False if it cannot tell us of frees.
// Returns the poison pointer to fill the block with, or 0 if it must keep its contents.
uintptr_t on_free(Span block);
void on_collected(uintptr_t address);  // In a pool of Julia's.
uint64_t count();  // A clock that follows the program's work, and not the machine's load.

// While it lives, the tables hear of the free of the heap block that starts at `block`.
class Interest {
 public:
  explicit Interest(uintptr_t block);
  Interest(const Interest&) = delete;
  ~Interest();

 private:
  uintptr_t block_;
};

bool has_interest(uintptr_t block);  // Or seems to have, as blocks share counts.

// Addresses that fault when used, and stand for nothing else. Empty once they have run out.
Span reserve_trap(size_t size);
bool is_trap(uintptr_t address);

// Freed memory is filled with pointers that say which free wrote them.
bool is_poison_pointer(uintptr_t address);

// The free of the block around `address`, or the one that wrote it if it is a poison pointer. Empty
// if that was long ago.
Moment moment_of(uintptr_t address);

}  // namespace tensorsan::hunt::frees
