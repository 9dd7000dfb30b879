#pragma once

#include <functional>

#include "core/messages/progress.hpp"
#include "core/support/clock.hpp"
#include "supervisor/processes/fork_server.hpp"
#include "supervisor/processes/growth.hpp"

namespace tensorsan {

// When a worker that makes no progress counts as hung. A slow machine trips neither limit.
struct Patience {
  double asleep_seconds = 2;  // With every thread blocked.
  double cpu_seconds = 5;     // Spent in one library call.
};

struct Result : Outcome {
  bool was_cut_short = false;  // Killed from outside or abandoned: it proves nothing.
  bool died = false;
  uint64_t last_program = 0;
  uint64_t steps = 0;
  uint64_t digest = 0;
  int64_t memory = 0;  // The worker's, if it was measured during the job.
};

// Runs jobs in a forked child, and forks another whenever one is spent or dies.
class Worker {
 public:
  explicit Worker(ForkServer& server) : server_(server) {}
  Worker(const Worker&) = delete;
  ~Worker() { retire(); }

  Result run(const Job& job, const std::function<bool()>& abandon = is_interrupted);
  Result run(const Program& program, bool with_history = false);
  // The program that ran last, with its schedule written out.
  Program with_switches(Program ran) const { return progress_->with_switches(std::move(ran)); }
  // The input that a fuzzing job ran last.
  Program fuzzed_program() const;
  size_t resident_bytes() const;
  // The next job gets a fresh process. Returns the old one's wait status.
  int retire();

  Patience patience;

 private:
  void spawn();
  void watch_usage(Result& result);
  std::optional<std::string> wait(Result& result, const std::function<bool()>& abandon);
  Failure describe_hang(const Activity& activity, const std::string& title, const char* check);
  void blame_step(Failure& failure) const;

  ForkServer& server_;
  pid_t pid_ = 0;
  Channel channel_;
  Descriptor log_;
  Stopwatch since_measured_;
  GrowthWatch growth_;
  std::optional<std::string> grown_;
  std::shared_ptr<Progress> progress_;
};

}  // namespace tensorsan
