#pragma once

#include <functional>

#include "core/messages/progress.hpp"
#include "core/support/clock.hpp"
#include "supervisor/processes/fork_server.hpp"
#include "supervisor/processes/growth.hpp"

namespace tensorsan {

struct Result : Outcome {
  bool was_cut_short = false;  // Killed from outside or abandoned: it proves nothing.
  bool died = false;
  uint64_t last_program = 0;
  uint64_t steps = 0;
  uint64_t digest = 0;
  int64_t memory = 0;  // The worker's, if it was measured during the job.
};

// Runs jobs in a forked child, and forks another whenever one must be restarted or dies.
//
// A child that is killed or stopped may be the victim of something outside, so its program is run
// once more alone. If the same happens there, that is the program's failure.
class Worker {
 public:
  explicit Worker(ForkServer& server) : server_(server) {}
  Worker(const Worker&) = delete;
  ~Worker() { retire(); }

  // Once `abandon` is true, the call in progress may still finish, or show itself to hang.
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
  // How the wait for a job's answer ended.
  enum class Ending { answered, failed, abandoned, died, stopped };

  void spawn();
  // Sets `loss` if the child was killed or stopped.
  Result run_once(const Job& job, const std::function<bool()>& abandon,
                  std::optional<Failure>& loss);
  Job job_for_last_program(Job job) const;
  void watch_usage(Result& result);
  Ending wait(Result& result, const std::function<bool()>& abandon);
  void find_hang(const CallTimer& call, const Activity& activity, uint64_t printed, Result& result);
  void add_stacks(Failure& hang, const Activity& activity);
  void blame_step(Failure& failure) const;
  bool is_in_huge_tensor() const;

  ForkServer& server_;
  pid_t pid_ = 0;
  Channel channel_;
  OutputCapture log_;
  Stopwatch since_measured_;
  GrowthWatch growth_;
  std::optional<std::string> grown_;
  std::shared_ptr<Progress> progress_;
};

}  // namespace tensorsan
