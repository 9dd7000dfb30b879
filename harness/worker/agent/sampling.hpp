#pragma once

#include "worker/agent/moments.hpp"
#include "worker/memory/guarded_heap.hpp"

// Chooses the blocks that get guard pages. Each costs microseconds and a page of memory, so they
// get a share of the run's processor time. What a line asks for the first few times goes first,
// then arrays, and then whatever else there is time for.
namespace tensorsan::hunt::sampling {

void start();

// True if the block is to have native stacks, which cost more than its guard.
bool on_guarded(const guarded_heap::Block& block);
void on_guarded_release();

// Where a block of the canary heap with this tag was made.
Moment moment_of(int tag);

// Set while a library is being loaded. What its constructors allocate is kept for good.
bool& is_loading();

}  // namespace tensorsan::hunt::sampling
