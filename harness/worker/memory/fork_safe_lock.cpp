#include "worker/memory/fork_safe_lock.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tensorsan {

constinit std::atomic<pid_t> ForkSafeLock::process_ = -1;

void ForkSafeLock::follow_forks() {
  process_ = getpid();
  pthread_atfork(nullptr, nullptr, [] { process_ = getpid(); });
}

bool ForkSafeLock::wait() {
  constexpr int kSpins = 100;
  for (int tries = 0;; ++tries) {
    pid_t holder = holder_.load(std::memory_order_relaxed);
    if (holder != 0 && tries < kSpins) continue;
    // An earlier fork handler than ours may be the caller.
    if (holder != 0) process_ = getpid();
    const pid_t self = process_.load(std::memory_order_relaxed);
    if (holder == self) {
      syscall(SYS_sched_yield);
    } else if (holder_.compare_exchange_strong(holder, self, std::memory_order_acquire)) {
      return holder == 0;
    }
  }
}

}  // namespace tensorsan
