#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <memory>
#include <span>

#include "core/messages/progress.hpp"
#include "core/support/spin_lock.hpp"
#include "worker/schedule/policy.hpp"

namespace tensorsan {

// What a thread needs before it can go on.
struct Need {
  std::span<const int> steps = {};
  bool gil = false;
  const pthread_mutex_t* mutex = nullptr;
};

// Lets one thread run at a time, and asks a Policy at each switch point which is next. It uses bare
// futexes, which TSan cannot see, so the order that it imposes hides no race.
//
// If the running thread blocks on something unknown to us, another is chosen. The blocked one takes
// part again from its next point.
class ThreadScheduler {
 public:
  ThreadScheduler(const Program& program, std::unique_ptr<Policy> policy, Progress& progress);

  // Each thread of the program calls this once, before its first step.
  void arrive(Thread thread, int step, const Need& need);
  void yield(Thread thread, int step, int point, const Need& need, bool holds_gil);
  void finish_step(int step);
  void leave(Thread thread, int step, int point);

 private:
  struct ThreadState {
    bool has_steps = false;
    bool blocked_outside = false;
    bool holds_gil = false;
    int tid = 0;
    int step = 0;
    Need need;
    std::atomic<uint32_t> may_run = 0;
  };
  static constexpr int kNobody = -1;

  bool are_done(std::span<const int> steps) const;
  bool is_ready(const ThreadState& state) const;
  void choose_next(int from, int point);
  void wait_until_chosen(ThreadState& state);
  void pass_over_blocked_thread();
  // With no policy all threads run at once, and each waits only for the steps that it needs.
  void wait_freely(const Need& need);
  void announce_event();

  std::unique_ptr<Policy> policy_;
  Progress& progress_;
  std::vector<std::atomic<bool>> done_;
  SpinLock lock_;
  std::array<ThreadState, kThreadNames.size()> threads_;
  std::atomic<int> expected_ = 0;
  std::atomic<uint32_t> events_ = 0;  // Arrivals and finished steps.
  std::atomic<int> sleepers_ = 0;
  int running_ = kNobody;
  uint64_t choices_ = 0;
  uint64_t seen_asleep_at_ = 0;
};

}  // namespace tensorsan
