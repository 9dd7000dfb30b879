#pragma once

#include "worker/agent/agent.hpp"
#include "worker/memory/guarded_heap.hpp"

// The program's heap blocks, whichever heap holds them: the guarded one for those that are chosen,
// and for the rest a sanitizer's or the canary heap.
namespace tensorsan::hunt::blocks {

using guarded_heap::Block;

void start();
bool are_seen();  // Not if the program has a malloc of its own.

// The live or lately freed block around `address`.
std::optional<Span> around(uintptr_t address);
bool is_freed(uintptr_t address);

// Each is empty where nothing is known.
Moment making_of(const Block& block);
Moment making_of(uintptr_t address);
std::optional<Moment> freeing_of_guarded(uintptr_t address);

// Looks for writes past the blocks that are still live.
void check_live();

// For the code that stands in for Python's and NumPy's allocators, which is in another library.
void* allocate_for_python(size_t size, bool is_zeroed);
void free_for_python(void* block);
void* serve(guarded_heap::Request request);

}  // namespace tensorsan::hunt::blocks
