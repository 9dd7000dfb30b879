#pragma once

// What Julia code may not do to Python, and other threads to Julia.
namespace tensorsan {

// dlsym for Julia's `ccall`. It gives Python's reference counting with a check for the GIL, and
// the GIL's own functions with their switch points.
void* look_up_for_julia(void* library, const char* symbol);

// In a fault handler: ends the process if the fault came of calling Julia on a strange thread.
void check_thread_is_adopted();

}  // namespace tensorsan
