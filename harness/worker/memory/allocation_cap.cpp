#include "worker/memory/allocation_cap.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <new>

namespace tensorsan {
namespace {

// Enough for the stacks of the thread pools that some libraries start on first use.
constexpr rlim_t kAllowedGrowth = rlim_t{1} << 30;

std::atomic<bool> in_force = false;
std::atomic<bool> refused = false;

// What RLIMIT_DATA counts, with a sanitizer's terabytes of shadow. Zero if it cannot be told.
rlim_t writable_bytes() {
  constexpr int kDataField = 6;
  std::ifstream fields("/proc/self/statm");
  rlim_t pages = 0;
  for (int field = 0; field < kDataField; ++field) fields >> pages;
  return fields ? pages * sysconf(_SC_PAGESIZE) : 0;
}

}  // namespace

AllocationCap::AllocationCap() {
  const rlim_t used = writable_bytes();
  if (used == 0 || in_force.exchange(true)) throw std::bad_alloc();
  getrlimit(RLIMIT_DATA, &before_);
  const rlimit capped = {std::min(before_.rlim_cur, used + kAllowedGrowth), before_.rlim_max};
  errno = 0;  // The fault handler takes ENOMEM for a refusal by this cap.
  if (setrlimit(RLIMIT_DATA, &capped) == 0) return;
  in_force = false;
  throw std::bad_alloc();
}

AllocationCap::~AllocationCap() {
  setrlimit(RLIMIT_DATA, &before_);
  in_force = false;
  refused = false;
}

bool AllocationCap::is_in_force() { return in_force; }

void AllocationCap::note_failed_request() {
  if (in_force) refused = true;
}

bool AllocationCap::has_refused() { return refused; }

}  // namespace tensorsan
