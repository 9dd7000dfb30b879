#include "worker/schedule/conductor.hpp"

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

constexpr timespec kPatience = {0, 4'000'000};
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

Conductor::Conductor(const Program& program, std::unique_ptr<Policy> policy, Progress& progress)
    : policy_(std::move(policy)), progress_(progress), done_(program.steps.size()) {
  for (const Step& step : program.steps) {
    if (step.body_of == kNoHandle && !std::exchange(seats_[int(step.thread)].taken, true)) {
      ++expected_;
    }
  }
}

void Conductor::arrive(Thread thread, int step, const Need& need) {
  Seat& seat = seats_[int(thread)];
  {
    const std::scoped_lock locked(lock_);
    seat.tid = gettid();
    seat.step = step;
    seat.need = need;
    if (--expected_ == 0 && policy_) pass_baton(kNobody, 0);
  }
  if (policy_) return wait_for_baton(seat);
  announce_event();
  wait_freely(need);
}

void Conductor::yield(Thread thread, int step, int point, const Need& need, bool holds_gil) {
  if (!policy_) return wait_freely(need);
  Seat& seat = seats_[int(thread)];
  {
    const std::scoped_lock locked(lock_);
    seat.step = step;
    seat.need = need;
    seat.holds_gil = holds_gil;
    seat.away = false;
    seat.baton = 0;
    if (holder_ == int(thread) || holder_ == kNobody) pass_baton(int(thread), point);
  }
  wait_for_baton(seat);
}

void Conductor::finish_step(int step) {
  done_[step] = true;
  if (!policy_) announce_event();
}

void Conductor::announce_event() {
  ++events_;
  if (sleepers_ > 0) syscall(SYS_futex, &events_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// Spinning starts the threads together. Then they sleep, so that a deadlock looks like one.
void Conductor::wait_freely(const Need& need) {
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

void Conductor::leave(Thread thread, int step, int point) {
  const std::scoped_lock locked(lock_);
  Seat& seat = seats_[int(thread)];
  seat.taken = false;
  seat.step = step;
  if (policy_ && (holder_ == int(thread) || holder_ == kNobody)) pass_baton(int(thread), point);
}

bool Conductor::are_done(std::span<const int> steps) const {
  return std::ranges::all_of(steps, [&](int step) { return done_[step].load(); });
}

// Only a parked thread is sure to keep a lock. Any other holder is waited for in the usual way.
bool Conductor::is_ready(const Seat& seat) const {
  const auto blocks = [&](const Seat& other) {
    if (&other == &seat || !other.taken || other.away) return false;
    const pthread_mutex_t* mutex = seat.need.mutex;
    return (seat.need.gil && other.holds_gil) ||
           (mutex != nullptr && mutex->__data.__owner == other.tid);
  };
  return seat.taken && !seat.away && are_done(seat.need.steps) &&
         std::ranges::none_of(seats_, blocks);
}

void Conductor::pass_baton(int from, int point) {
  ++passes_;
  std::array<Thread, kThreadNames.size()> candidates{};
  size_t count = 0;
  for (size_t i = 0; i < seats_.size(); ++i) {
    if (is_ready(seats_[i])) candidates[count++] = Thread(i);
  }
  if (count == 0) {
    holder_ = kNobody;
    const auto is_away = [](const Seat& seat) { return seat.taken && seat.away; };
    if (std::ranges::any_of(seats_, &Seat::taken) && std::ranges::none_of(seats_, is_away)) {
      progress_.deadlocked = true;
    }
    return;
  }
  // Left alone, steps run whole and in the order written.
  const std::span ready(candidates.data(), count);
  Thread next =
      *std::ranges::min_element(ready, {}, [&](Thread one) { return seats_[int(one)].step; });
  if (from != kNobody) {
    const int step = seats_[from].step;
    const Thread usual = point > 0 && is_ready(seats_[from]) ? Thread(from) : next;
    next = policy_->choose({ready, usual, step, point});
    if (next != usual && progress_.switch_count < int(progress_.switches.size())) {
      progress_.switches[progress_.switch_count++] = {step, {point, next}};
    }
  }
  holder_ = int(next);
  seats_[holder_].baton = 1;
  if (holder_ != from) syscall(SYS_futex, &seats_[holder_].baton, FUTEX_WAKE_PRIVATE, 1);
}

void Conductor::wait_for_baton(Seat& seat) {
  while (seat.baton == 0) {
    syscall(SYS_futex, &seat.baton, FUTEX_WAIT_PRIVATE, 0,
            progress_.deadlocked ? nullptr : &kPatience);
    if (seat.baton == 0 && expected_ == 0 && !progress_.deadlocked) relieve_sleeper();
  }
}

void Conductor::relieve_sleeper() {
  const std::scoped_lock locked(lock_);
  if (holder_ != kNobody) {
    if (!is_asleep(seats_[holder_].tid)) return;
    // Twice with no point between, so that a short wait does not change the schedule.
    if (std::exchange(seen_asleep_at_, passes_) != passes_) return;
    seats_[holder_].away = true;
  }
  pass_baton(kNobody, 0);
}

}  // namespace tensorsan
