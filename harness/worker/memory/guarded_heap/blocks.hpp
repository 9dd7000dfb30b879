#pragma once

#include "worker/memory/guarded_heap.hpp"

// What the files of the guarded heap ask of each other. The canary heap words its reports alike.
namespace tensorsan::guarded_heap {

// Places a zeroed block with the origin, side, tag and site of `kind`. Null if the heap is full.
void* place(size_t size, size_t alignment, Block kind, uint8_t slack_byte);
void count(uint64_t Statistics::* events);
// Whether this thread's scope forbids so long a block. If so, it is counted, and errno is set.
bool refuses(size_t size);

Misuse out_of_bounds(const Block& block, uintptr_t address, Access access);
// `address` is the overwritten byte that is furthest from the block.
void report_overwritten_slack(const Block& block, uintptr_t address);
void report_write_after_free(const Block& block, uintptr_t address);
// `address` was freed, and is not the start of a live block.
void report_bad_free(const Block& block, uintptr_t address);

}  // namespace tensorsan::guarded_heap
