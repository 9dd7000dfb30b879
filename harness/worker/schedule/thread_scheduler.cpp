#include "worker/schedule/thread_scheduler.hpp"

#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "core/support/files.hpp"

namespace tensorsan {
namespace {

constexpr timespec kPollInterval = {0, 4'000'000};
constexpr int kMostSpins = 500;

// Bare system calls: TSan takes file descriptors for synchronisation.
bool is_asleep(int tid) {
  std::array<char, 256> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "/proc/self/task/%d/stat", tid);
  const long file = syscall(SYS_openat, AT_FDCWD, buffer.data(), O_RDONLY);
  buffer.fill(0);
  syscall(SYS_read, file, buffer.data(), buffer.size() - 1);
  syscall(SYS_close, file);
  const char* name_end = std::strrchr(buffer.data(), ')');
  return name_end != nullptr && name_end[2] == 'S';
}

}  // namespace

ThreadScheduler::ThreadScheduler(const Program& program, std::unique_ptr<Policy> policy,
                                 Progress& progress)
    : policy_(std::move(policy)), progress_(progress), done_(program.steps.size()) {
  for (const Step& step : program.steps) {
    if (step.body_of == kNoHandle && !std::exchange(threads_[int(step.thread)].has_steps, true)) {
      ++expected_;
    }
  }
}

void ThreadScheduler::arrive(Thread thread, int step, const Need& need) {
  ThreadState& state = threads_[int(thread)];
  {
    const std::scoped_lock locked(lock_);
    state.tid = gettid();
    state.step = step;
    state.need = need;
    if (--expected_ == 0 && policy_) choose_next(kNobody, 0);
  }
  if (policy_) return wait_until_chosen(state);
  announce_event();
  wait_freely(need);
}

void ThreadScheduler::yield(Thread thread, int step, int point, const Need& need, bool holds_gil) {
  if (!policy_) return wait_freely(need);
  ThreadState& state = threads_[int(thread)];
  {
    const std::scoped_lock locked(lock_);
    state.step = step;
    state.need = need;
    state.holds_gil = holds_gil;
    state.blocked_outside = false;
    state.may_run = 0;
    if (running_ == int(thread) || running_ == kNobody) choose_next(int(thread), point);
  }
  wait_until_chosen(state);
}

void ThreadScheduler::finish_step(int step) {
  done_[step] = true;
  if (!policy_) announce_event();
}

void ThreadScheduler::announce_event() {
  ++events_;
  if (sleepers_ > 0) syscall(SYS_futex, &events_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// Spinning starts the threads together. Then they sleep, so that a deadlock looks like one.
void ThreadScheduler::wait_freely(const Need& need) {
  for (int spins = 0;; ++spins) {
    const uint32_t seen = events_;
    if (expected_ == 0 && are_done(need.steps)) return;
    if (spins < kMostSpins) {
      syscall(SYS_sched_yield);
      continue;
    }
    ++sleepers_;
    syscall(SYS_futex, &events_, FUTEX_WAIT_PRIVATE, seen, nullptr);
    --sleepers_;
  }
}

void ThreadScheduler::leave(Thread thread, int step, int point) {
  const std::scoped_lock locked(lock_);
  ThreadState& state = threads_[int(thread)];
  state.has_steps = false;
  state.step = step;
  if (policy_ && (running_ == int(thread) || running_ == kNobody)) choose_next(int(thread), point);
}

bool ThreadScheduler::are_done(std::span<const int> steps) const {
  return std::ranges::all_of(steps, [&](int step) { return done_[step].load(); });
}

// Only a parked thread is sure to keep a lock. Any other holder is waited for in the usual way.
bool ThreadScheduler::is_ready(const ThreadState& state) const {
  const auto blocks = [&](const ThreadState& other) {
    if (&other == &state || !other.has_steps || other.blocked_outside) return false;
    const pthread_mutex_t* mutex = state.need.mutex;
    return (state.need.gil && other.holds_gil) ||
           (mutex != nullptr && mutex->__data.__owner == other.tid);
  };
  return state.has_steps && !state.blocked_outside && are_done(state.need.steps) &&
         std::ranges::none_of(threads_, blocks);
}

void ThreadScheduler::choose_next(int from, int point) {
  ++choices_;
  std::array<Thread, kThreadNames.size()> candidates{};
  size_t count = 0;
  for (size_t i = 0; i < threads_.size(); ++i) {
    if (is_ready(threads_[i])) candidates[count++] = Thread(i);
  }
  if (count == 0) {
    running_ = kNobody;
    const auto is_blocked_outside = [](const ThreadState& state) {
      return state.has_steps && state.blocked_outside;
    };
    if (std::ranges::any_of(threads_, &ThreadState::has_steps) &&
        std::ranges::none_of(threads_, is_blocked_outside)) {
      progress_.deadlocked = true;
    }
    return;
  }
  // Left alone, steps run whole and in the order written.
  const std::span ready(candidates.data(), count);
  Thread next =
      *std::ranges::min_element(ready, {}, [&](Thread one) { return threads_[int(one)].step; });
  if (from != kNobody) {
    const int step = threads_[from].step;
    const Thread usual = point > 0 && is_ready(threads_[from]) ? Thread(from) : next;
    next = policy_->choose({ready, usual, step, point});
    if (next != usual && progress_.switch_count < int(progress_.switches.size())) {
      progress_.switches[progress_.switch_count++] = {step, {point, next}};
    }
  }
  running_ = int(next);
  threads_[running_].may_run = 1;
  if (running_ != from) syscall(SYS_futex, &threads_[running_].may_run, FUTEX_WAKE_PRIVATE, 1);
}

void ThreadScheduler::wait_until_chosen(ThreadState& state) {
  while (state.may_run == 0) {
    syscall(SYS_futex, &state.may_run, FUTEX_WAIT_PRIVATE, 0,
            progress_.deadlocked ? nullptr : &kPollInterval);
    if (state.may_run == 0 && expected_ == 0 && !progress_.deadlocked) pass_over_blocked_thread();
  }
}

void ThreadScheduler::pass_over_blocked_thread() {
  const std::scoped_lock locked(lock_);
  if (running_ != kNobody) {
    if (!is_asleep(threads_[running_].tid)) return;
    // Twice with no point between, so that a short wait does not change the schedule.
    if (std::exchange(seen_asleep_at_, choices_) != choices_) return;
    threads_[running_].blocked_outside = true;
  }
  choose_next(kNobody, 0);
}

}  // namespace tensorsan
