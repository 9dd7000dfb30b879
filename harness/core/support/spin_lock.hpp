#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace tensorsan {

// The worker is not instrumented, so TSan cannot see this lock. A pthread mutex would order the
// tested threads in its eyes and hide their races. It also works inside allocator hooks.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) syscall(SYS_sched_yield);
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace tensorsan
