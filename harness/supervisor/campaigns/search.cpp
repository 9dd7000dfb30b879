#include "supervisor/campaigns/search.hpp"

#include <algorithm>
#include <thread>

#include "core/messages/checks.hpp"
#include "core/support/format.hpp"
#include "supervisor/findings/expected_bugs.hpp"
#include "supervisor/findings/size_cost.hpp"

namespace tensorsan {
namespace {

constexpr int kMostConfirmations = 3;
// Past the time limit, what is still queued is confirmed but only roughly minimised.
constexpr double kHurriedSeconds = 3;
// Rules, triage and slow first calls may use up the time. The search then goes on until it has run
// this many programs, or for this much longer.
constexpr uint64_t kLeastPrograms = 64;
constexpr double kOvertimeSeconds = 60;
// Known and accepted bugs may have a tenth of the workers' time. So once they have had these shares
// of it, the later ones get less detail.
constexpr double kShareWithRates = 0.02;
constexpr double kShareWithListings = 0.06;

// How many batches must be done before `batch` starts. The gap widens, to make room for more jobs.
uint64_t horizon_of(uint64_t batch) {
  const uint64_t lag = std::max<uint64_t>(4, batch / 8);
  return batch < lag ? 0 : batch - lag + 1;
}

}  // namespace

Search::Search(ForkServer& server, SearchPlan plan, Summary& summary, SearchObserver& observer)
    : server_(server), plan_(std::move(plan)), summary_(summary), observer_(observer) {
  for (const Finding& finding : summary.findings) avoid_variants(finding);
}

bool Search::is_out_of_time() const {
  const double overtime = programs_run_ < kLeastPrograms ? kOvertimeSeconds : 0;
  return is_stopping() || plan_.deadline.stop_requested() ||
         (deadline_ && clock_.seconds() >= *deadline_ + overtime);
}

bool Search::has_batches_left() const {
  return !is_out_of_time() && (!plan_.programs || next_batch_ * plan_.batch_size < *plan_.programs);
}

void Search::run() {
  // However long the rules took, the search gets some time of its own.
  if (plan_.seconds) deadline_ = std::max(*plan_.seconds, clock_.seconds() + *plan_.seconds / 4);
  working_ = jobs_;
  std::vector<std::jthread> threads;
  threads.reserve(jobs_);
  for (int job = 0; job < jobs_; ++job) threads.emplace_back([this] { work(); });
  std::unique_lock locked(mutex_);
  while (working_ > 0) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
    changed_.wait_until(locked, deadline, [&] { return working_ == 0; });
    summary_.seconds = seconds();
    try {
      observer_.on_progress(summary_);
    } catch (...) {
      error_ = std::current_exception();
      stopping_ = true;
    }
  }
  summary_.interrupted = is_interrupted();
  if (error_) std::rethrow_exception(error_);
}

void Search::work() {
  Worker worker(server_);
  TriageWorkers ahead(server_);
  std::unique_lock locked(mutex_);
  try {
    while (!error_) {
      if (auto first = judged_ ? std::nullopt : queue_.pop()) {
        judged_ = first->candidate.failure.signature;
        if (!stopping_) examine(std::move(*first), locked);
        judged_.reset();
      } else if (TriageQueue::Entry* later = next_to_triage_ahead()) {
        later->triaged = run_triage(later->candidate, ahead, locked);
        later->is_in_triage = false;
      } else if (const auto job = next_batch()) {
        Steering steering = steering_;
        locked.unlock();
        BatchResult result = run_batch(worker, *job, std::move(steering));
        locked.lock();
        finish_batch(job->first / plan_.batch_size, std::move(result));
      } else if (!has_batches_left() && batches_settled_ == next_batch_ && !judged_ &&
                 queue_.is_empty()) {
        break;
      } else {
        changed_.wait_for(locked, std::chrono::milliseconds(100));
        continue;
      }
      changed_.notify_all();
    }
  } catch (...) {
    if (!locked) locked.lock();
    if (!error_) error_ = std::current_exception();
    stopping_ = true;
  }
  --working_;
  changed_.notify_all();
}

std::optional<Job> Search::next_batch() {
  if (!has_batches_left() || horizon_of(next_batch_) > batches_settled_) return std::nullopt;
  Job job;
  job.seed = plan_.seed;
  job.first = next_batch_ * plan_.batch_size;
  job.count = std::min(plan_.batch_size, plan_.programs.value_or(UINT64_MAX) - job.first);
  job.fuzz_target = plan_.fuzz_target;
  job.corpus = plan_.corpus;
  job.favoured = plan_.mix.favoured;
  job.longest = plan_.mix.longest;
  if (plan_.mix.scheduler) job.scheduler = kSchedulerNames[int(*plan_.mix.scheduler)];
  for (const Scenario* scenario : plan_.mix.scenarios) job.scenarios.emplace_back(scenario->name);
  const uint64_t horizon = job.fuzz_target.empty() ? horizon_of(next_batch_) : UINT64_MAX;
  for (; !recent_crashes_.empty() && recent_crashes_.front().first < horizon;
       recent_crashes_.pop_front()) {
    steering_.add(std::move(recent_crashes_.front().second));
  }
  job.avoided = steering_.avoided();
  ++next_batch_;
  return job;
}

Search::BatchResult Search::run_batch(Worker& worker, Job job, Steering steering) {
  BatchResult batch;
  const uint64_t end = job.first + job.count;
  int retries = 0;
  while (job.first < end && !is_out_of_time()) {
    job.count = end - job.first;
    Result result = worker.run(job, [&] { return is_out_of_time(); });
    // A program whose worker was killed from outside gets another try, so that nothing is missed.
    const bool again = result.was_cut_short && !is_out_of_time() && ++retries <= 3;
    const uint64_t next = again ? job.first : result.last_program + 1;
    if (result.failure) {
      const Program program = job.fuzz_target.empty()
                                  ? generate(plan_.mix, plan_.seed, result.last_program)
                                  : worker.fuzzed_program();
      const Signature& signature = result.failure->signature;
      // A harmless failure is cheap, so it is avoided only if its traits make that a narrow matter.
      const bool is_costly = result.died || result.must_restart;
      if (!signature.sites.empty() && (is_costly || !signature.traits.empty())) {
        steering.add(batch.crashes.emplace_back(*result.failure, program));
        job.avoided = steering.avoided();
      }
      batch.candidates.push_back(
          {std::move(*result.failure), program, {}, seconds(), result.last_program});
      if (program.is_threaded()) batch.candidates.back().scheduled = worker.with_switches(program);
    }
    const std::scoped_lock locked(mutex_);
    summary_.workers_lost += again ? 1 : 0;
    // A program that was abandoned has not run.
    const uint64_t ran =
        next - std::exchange(job.first, next) - (result.was_cut_short && !again ? 1 : 0);
    programs_run_ += ran;
    summary_.programs += ran;
    summary_.steps += again ? 0 : result.steps;
    summary_.digest += again ? 0 : result.digest;
    summary_.notes.merge(result.notes);
    summary_.add_tallies(result.tallies);
    if (result.memory > 0) summary_.worker_memory = result.memory;
  }
  return batch;
}

void Search::finish_batch(uint64_t batch, BatchResult result) {
  done_early_[batch] = std::move(result);
  while (auto entry = done_early_.extract(batches_settled_)) {
    for (Candidate& candidate : entry.mapped().candidates) queue_.push_back(std::move(candidate));
    for (Crash& crash : entry.mapped().crashes)
      recent_crashes_.emplace_back(batches_settled_, std::move(crash));
    ++batches_settled_;
  }
}

// A fuzzer replays its corpus after each crash, so it is also kept from a finding's other variants.
void Search::avoid_variants(const Finding& finding) {
  const bool is_narrow =
      plan_.fuzz_target == "descriptors" && !finding.failure.signature.traits.empty();
  if (is_narrow || plan_.fuzz_target == "gemm") steering_.add({finding.failure, finding.program});
}

std::string Search::adopt(Candidate candidate) {
  candidate.is_met_once = true;
  std::unique_lock locked(mutex_);
  return examine({std::move(candidate)}, locked);
}

void Search::note_tolerated(const Failure& failure) {
  if (failure.signature.check == kOwnTrap) {
    summary_.notes["tensorsan:trapped"] =
        text("trapped in its own code, so steps like this were not checked: {}",
             failure.signature.to_text());
    return;
  }
  // With two libraries in the step, either may have done it.
  if (const auto libraries = failure.signature.libraries(); libraries.size() == 1) {
    summary_.notes[libraries[0] + ":stops"] =
        is_cost_of_size(failure) ? "runs out of time or memory on some huge tensors"
                                 : "aborts or follows a null pointer when some allocations fail";
  }
}

bool Search::was_given_up(const Candidate& candidate) {
  return failed_confirmations_[candidate.failure.signature.to_text()] >= kMostConfirmations;
}

TriageQueue::Entry* Search::next_to_triage_ahead() {
  // One worker goes on searching. With `fail_fast`, only the first finding is wanted.
  const int in_triage = queue_.count_in_triage() + (judged_ ? 1 : 0);
  if (plan_.fail_fast || is_stopping() || in_triage >= jobs_ - (has_batches_left() ? 1 : 0))
    return nullptr;
  return queue_.take_ahead(judged_, [&](const Candidate& candidate) {
    return !is_tolerated(candidate.failure) && !was_given_up(candidate) &&
           explanations_.is_unlike_all(candidate, summary_.findings, server_.hello.kernels);
  });
}

Detail Search::affordable_detail() const {
  const double share = plan_.seconds ? expected_seconds_ / (*plan_.seconds * jobs_) : 0;
  if (share >= kShareWithListings) return Detail::steps_only;
  return share >= kShareWithRates ? Detail::no_rate : Detail::full;
}

void Search::charge_if_expected(const Finding& finding, double seconds) {
  if (finding.known == nullptr && finding.accepted.empty()) return;
  expected_seconds_ += seconds;
  summary_.expected_seconds += seconds;
}

Finding Search::run_triage(const Candidate& candidate, TriageWorkers& workers,
                           std::unique_lock<std::mutex>& locked) {
  const auto novelty_of = [&](const Finding& minimal) {
    const std::scoped_lock relocked(mutex_);
    if (same_bug_as(minimal) != nullptr) return Novelty::duplicate;
    const bool is_expected = minimal.known != nullptr || summary_.baseline.contains(minimal.id);
    return is_expected ? Novelty::expected : Novelty::unexpected;
  };
  const TriagePlan plan = {.seconds = is_out_of_time() ? kHurriedSeconds : plan_.minimize_seconds,
                           .novelty_of = novelty_of,
                           .baseline = &summary_.baseline,
                           .detail = affordable_detail()};
  locked.unlock();
  Finding finding = triage(server_, workers, candidate, plan);
  locked.lock();
  if (plan.detail == Detail::steps_only && finding.known != nullptr) {
    summary_.notes["tensorsan:brief"] =
        "showed the later known bugs as steps, to save time; `replay` shows their source code";
  }
  return finding;
}

std::string Search::examine(TriageQueue::Entry entry, std::unique_lock<std::mutex>& locked) {
  const Candidate& candidate = entry.candidate;
  if (is_tolerated(candidate.failure)) {
    note_tolerated(candidate.failure);
    return {};
  }
  using enum Explanations::Action;
  const auto [action, alike] =
      explanations_.decide(candidate, summary_.findings, server_.hello.kernels);
  if (action == take_away && !is_out_of_time()) look_behind(candidate, *alike, locked);
  if (action != triage) return alike->id;
  if (was_given_up(candidate)) return {};
  Finding finding =
      entry.triaged ? std::move(*entry.triaged) : run_triage(candidate, judging_, locked);
  const Finding* earlier = same_bug_as(finding);
  if (earlier == nullptr) {
    // Only this thread changes the findings or replays the baseline.
    locked.unlock();
    summary_.judge(finding, &server_);
    locked.lock();
  }
  charge_if_expected(earlier != nullptr ? *earlier : finding, finding.triage_seconds);
  if (finding.reproduced == 0) return record_unconfirmed(std::move(finding), candidate);
  finding.id = record(finding, candidate);
  // Minimising follows one bug, and the program may hold another.
  if (Explanations::may_take_away(candidate, finding.id) && !is_out_of_time())
    look_behind(candidate, finding, locked);
  return finding.id;
}

// If the program still fails without the finding's trigger, that finding does not explain it all.
void Search::look_behind(const Candidate& candidate, const Finding& finding,
                         std::unique_lock<std::mutex>& locked) {
  const auto program = cleared_of(candidate, finding.program);
  if (!program) return;
  const Stopwatch clock;
  locked.unlock();
  Result result = judging_.spare.run(*program);
  locked.lock();
  charge_if_expected(finding, clock.seconds());
  if (!result.failure) return;
  Candidate behind = candidate;
  behind.failure = std::move(*result.failure);
  behind.program = *program;
  behind.scheduled.reset();
  if (program->is_threaded()) behind.scheduled = judging_.spare.with_switches(*program);
  behind.cleared_of.push_back(finding.id);
  queue_.push_front(std::move(behind));
}

Finding* Search::same_bug_as(const Finding& finding) {
  const auto found = std::ranges::find_if(
      summary_.findings, [&](const Finding& earlier) { return is_same_bug(earlier, finding); });
  return found == summary_.findings.end() ? nullptr : &*found;
}

// An earlier finding may have kept a condition that only looked necessary.
void Search::absorb_special_cases(const Finding& general) {
  std::erase_if(summary_.findings, [&](const Finding& earlier) {
    if (!earlier.is_new() || !is_same_bug(general, earlier)) return false;
    for (RuleResult& rule : summary_.rules) {
      if (rule.finding == earlier.id) rule.finding = general.id;
    }
    summary_.notes["merged:" + earlier.id] =
        text("finding {} turned out to be a case of {}", earlier.id, general.id);
    explanations_.note_alias(general, earlier.cause);
    return true;
  });
}

std::string Search::record(Finding finding, const Candidate& candidate) {
  avoid_variants(finding);
  std::erase_if(summary_.unconfirmed, [&](const Finding& other) {
    return finding.failure.signature.covers(other.failure.signature);
  });
  if (Finding* earlier = same_bug_as(finding)) {
    // It came from a report or a baseline that stored no cause.
    if (earlier->cause.symptom.empty()) earlier->cause = finding.cause;
    explanations_.note_triage(candidate, finding.cause, *earlier);
    return earlier->id;
  }
  explanations_.note_triage(candidate, finding.cause, finding);
  if (finding.is_new()) absorb_special_cases(finding);
  if (plan_.fail_fast && finding.is_new()) stopping_ = true;
  summary_.seconds = seconds();
  const Finding& recorded = summary_.findings.emplace_back(std::move(finding));
  observer_.on_finding(summary_, recorded);
  return recorded.id;
}

std::string Search::record_unconfirmed(Finding finding, const Candidate& candidate) {
  ++failed_confirmations_[candidate.failure.signature.to_text()];
  std::string id = finding.id;
  if (summary_.has_finding(id) || std::ranges::count(summary_.unconfirmed, id, &Finding::id) > 0)
    return id;
  summary_.seconds = seconds();
  observer_.on_finding(summary_, summary_.unconfirmed.emplace_back(std::move(finding)));
  return id;
}

}  // namespace tensorsan
