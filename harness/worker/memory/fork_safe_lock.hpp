#pragma once

#include <sys/types.h>

#include <atomic>

namespace tensorsan {

// An allocator's spin lock. It cannot be held across a fork by a fork handler, since other
// libraries' handlers allocate and wait for threads that do. So a child takes it over instead, from
// a thread that was left behind in the parent.
class ForkSafeLock {
 public:
  // False if it was taken over. What it guards may then be half changed.
  [[nodiscard]] bool lock() {
    pid_t nobody = 0;
    const pid_t self = process_.load(std::memory_order_relaxed);
    return holder_.compare_exchange_strong(nobody, self, std::memory_order_acquire) || wait();
  }
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  bool wait();
  [[gnu::constructor]] static void follow_forks();

  static std::atomic<pid_t> process_;
  std::atomic<pid_t> holder_ = 0;
};

}  // namespace tensorsan
