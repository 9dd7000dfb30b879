#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>

#include "core/program/generator.hpp"
#include "core/support/clock.hpp"
#include "supervisor/campaigns/steering.hpp"
#include "supervisor/campaigns/triage_queue.hpp"
#include "supervisor/findings/explanations.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/processes/worker.hpp"
#include "supervisor/report/summary.hpp"

namespace tensorsan {

struct SearchPlan {
  Mix mix;
  uint64_t seed = 0;
  std::optional<double> seconds = {};
  std::optional<uint64_t> programs = {};
  int jobs = 1;
  bool fail_fast = false;
  double minimize_seconds = 20;
  uint64_t batch_size = 16;
  // If set, libFuzzer makes the programs instead, and keeps the telling ones in `corpus[0]`.
  std::string fuzz_target = {};
  std::vector<std::string> corpus = {};
  std::stop_token deadline = {};  // A request to stop counts as the end of `seconds`.
};

// Calls come one at a time.
class SearchObserver {
 public:
  virtual ~SearchObserver() = default;
  virtual void on_progress(const Summary& summary) = 0;
  virtual void on_finding(const Summary& summary, const Finding& finding) = 0;
};

// Runs generated programs on several workers, and triages what fails.
//
// The result does not depend on the number of workers: programs come in numbered batches, failures
// are judged in that order, and a batch steers around the crashes of batches well before it only.
// That does not hold for fuzzing, where the workers feed one another's corpus.
class Search {
 public:
  Search(ForkServer& server, SearchPlan plan, Summary& summary, SearchObserver& observer);

  // Triages a failure that was met elsewhere, before run(). Returns its finding's id.
  std::string adopt(Candidate candidate);
  bool is_stopping() const { return stopping_ || is_interrupted(); }
  void run();

 private:
  struct BatchResult {
    std::vector<Candidate> candidates;
    std::vector<Crash> crashes;
  };

  void work();
  std::optional<Job> next_batch();
  BatchResult run_batch(Worker& worker, Job job, Steering steering);
  void finish_batch(uint64_t batch, BatchResult result);
  // Returns the id of the finding that it is or belongs to, if any. It unlocks while programs run.
  std::string examine(TriageQueue::Entry entry, std::unique_lock<std::mutex>& locked);
  TriageQueue::Entry* next_to_triage_ahead();
  // It unlocks meanwhile.
  Finding run_triage(const Candidate& candidate, TriageWorkers& workers,
                     std::unique_lock<std::mutex>& locked);
  Detail affordable_detail() const;
  void charge_if_expected(const Finding& finding, double seconds);
  bool was_given_up(const Candidate& candidate);
  void note_tolerated(const Failure& failure);
  void look_behind(const Candidate& candidate, const Finding& finding,
                   std::unique_lock<std::mutex>& locked);
  Finding* same_bug_as(const Finding& finding);
  std::string record(Finding finding, const Candidate& candidate);
  std::string record_unconfirmed(Finding finding, const Candidate& candidate);
  void absorb_special_cases(const Finding& general);
  void avoid_variants(const Finding& finding);
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }
  bool is_out_of_time() const;
  bool has_batches_left() const;

  ForkServer& server_;
  const SearchPlan plan_;
  Summary& summary_;
  SearchObserver& observer_;
  const double earlier_seconds_ = summary_.seconds;  // Of other searches with this summary.
  Stopwatch clock_;
  std::optional<double> deadline_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t next_batch_ = 0;
  uint64_t batches_settled_ = 0;  // Every batch before this one is done, and in `queue_`.
  std::map<uint64_t, BatchResult> done_early_;
  TriageQueue queue_;
  std::deque<std::pair<uint64_t, Crash>> recent_crashes_;  // By batch; not yet in `steering_`.
  Steering steering_;
  Explanations explanations_;
  TriageWorkers judging_{server_};  // Their programs must not change what a batch meets.
  std::map<std::string, int> failed_confirmations_;
  std::optional<Signature> judged_;  // Of the candidate that examine() is working on.
  double expected_seconds_ = 0;      // Spent on known and accepted bugs.
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> programs_run_ = 0;
  const int jobs_ = server_.has_one_worker() ? 1 : plan_.jobs;
  int working_ = 0;
  std::exception_ptr error_;
};

}  // namespace tensorsan
