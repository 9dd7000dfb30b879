#pragma once

#include "core/messages/failure.hpp"
#include "core/messages/progress.hpp"

// A worker's last words. They go to stderr, where supervisor/processes/log_parser.cpp reads them.
namespace tensorsan {

void install_fault_handlers(Progress& progress);
// What the instruction behind a SIGSEGV or SIGBUS did.
Access access_of(const void* signal_context);
[[noreturn]] void die_of(Kind kind, const char* check, const char* title, uintptr_t address = 0);
// The same, with `blame` in place of the step's: a signature without its check.
[[noreturn]] void die_blaming(const char* blame, Kind kind, const char* check, const char* title);

}  // namespace tensorsan
