#pragma once

#include "worker/memory/guarded_heap.hpp"

// Makes failures of what the guarded heap and the canary heap have seen.
namespace tensorsan::hunt {

// For a misuse that a heap has found by itself. It returns only if the hunt excuses it.
void report_misuse(const guarded_heap::Misuse& misuse);

// For a fault at a guard page, from its handler. If it returns, the instruction can be run again.
void report_guard_fault(const guarded_heap::Misuse& misuse, Access access);

// A write past a block is let go on for a moment, to see how far it reaches. The handler calls the
// first as it returns, and the second fails with that write, if there is one.
void resume_overrun();
void end_overrun();
bool is_in_overrun();  // This thread.

}  // namespace tensorsan::hunt
