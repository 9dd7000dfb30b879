#include "supervisor/campaigns/search.hpp"

#include <algorithm>
#include <thread>

#include "core/support/format.hpp"
#include "supervisor/findings/first_ids.hpp"
#include "supervisor/findings/size_cost.hpp"
#include "supervisor/findings/triage.hpp"

namespace tensorsan {
namespace {

constexpr int kMostConfirmations = 3;
constexpr size_t kMostAvoided = 200;
// Past the time limit, what is still queued is confirmed but only roughly minimised.
constexpr double kHurriedSeconds = 3;
// Rules, triage and slow first calls may use up the time. The search then goes on until it has run
// this many programs, or for this much longer.
constexpr uint64_t kLeastPrograms = 64;
constexpr double kOvertimeSeconds = 60;

// How many batches must be done before `batch` starts. The gap widens, to make room for more jobs.
uint64_t horizon_of(uint64_t batch) {
  const uint64_t lag = std::max<uint64_t>(4, batch / 8);
  return batch < lag ? 0 : batch - lag + 1;
}

}  // namespace

Search::Search(ForkServer& server, SearchPlan plan, Summary& summary, SearchObserver& observer)
    : server_(server), plan_(std::move(plan)), summary_(summary), observer_(observer) {
  for (const Finding& finding : summary.findings) {
    explained_.emplace_back(with_leading_trait(finding.failure.signature), finding.id);
    steer_round(finding.failure.signature);
  }
}

bool Search::is_out_of_time() const {
  const double overtime = programs_run_ < kLeastPrograms ? kOvertimeSeconds : 0;
  return is_stopping() || (deadline_ && clock_.seconds() >= *deadline_ + overtime);
}

bool Search::has_batches_left() const {
  return !is_out_of_time() && (!plan_.programs || next_batch_ * plan_.batch_size < *plan_.programs);
}

void Search::run() {
  // However long the rules took, the search gets some time of its own.
  if (plan_.seconds) deadline_ = std::max(*plan_.seconds, clock_.seconds() + *plan_.seconds / 4);
  working_ = plan_.jobs;
  std::vector<std::jthread> threads;
  threads.reserve(plan_.jobs);
  for (int job = 0; job < plan_.jobs; ++job) threads.emplace_back([this] { work(); });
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
  std::unique_lock locked(mutex_);
  try {
    while (!error_) {
      if (!is_triaging_ && !queue_.empty()) {
        triage_next(locked);
      } else if (const auto job = next_batch()) {
        std::vector<Candidate> met;
        std::vector<Signature> fatal;
        locked.unlock();
        run_batch(worker, *job, met, fatal);
        locked.lock();
        finish_batch(job->first / plan_.batch_size, std::move(met), fatal);
      } else if (!has_batches_left() && batches_settled_ == next_batch_ && !is_triaging_) {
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
  for (const Crash& crash : crashes_) {
    if (crash.batch < horizon_of(next_batch_) || !job.fuzz_target.empty())
      job.avoided.push_back(crash.signature);
  }
  ++next_batch_;
  return job;
}

void Search::run_batch(Worker& worker, Job job, std::vector<Candidate>& met,
                       std::vector<Signature>& fatal) {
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
        fatal.push_back(signature);
        job.avoided.push_back(signature);
      }
      met.push_back({std::move(*result.failure), program, {}, seconds(), result.last_program});
      if (program.is_threaded()) met.back().scheduled = worker.with_switches(program);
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
}

void Search::finish_batch(uint64_t batch, std::vector<Candidate> met,
                          const std::vector<Signature>& fatal) {
  done_early_[batch] = {std::move(met), fatal};
  while (auto entry = done_early_.extract(batches_settled_)) {
    auto& [candidates, signatures] = entry.mapped();
    for (Candidate& candidate : candidates) {
      if (!explanation_of(candidate.failure.signature)) queue_.push_back(std::move(candidate));
    }
    for (Signature& signature : signatures) avoid(batches_settled_, std::move(signature));
    ++batches_settled_;
  }
}

void Search::avoid(uint64_t batch, Signature signature) {
  const auto covers = [&](const Crash& crash) {
    // A product's checks are steered round one by one.
    return plan_.fuzz_target == "gemm" ? crash.signature.covers(signature)
                                       : crash.signature.covers_step(signature);
  };
  const bool is_too_broad = signature.sites.empty();
  if (!is_too_broad && crashes_.size() < kMostAvoided && std::ranges::none_of(crashes_, covers)) {
    crashes_.push_back({batch, std::move(signature)});
  }
}

// A fuzzer replays its corpus after each crash, so it is also kept from a finding's other variants.
void Search::steer_round(const Signature& minimal) {
  const bool is_narrow = plan_.fuzz_target == "descriptors" && !minimal.traits.empty();
  if (is_narrow || plan_.fuzz_target == "gemm") avoid(0, minimal);
}

const Finding* Search::explanation_of(const Signature& signature) const {
  for (const Finding& finding : summary_.findings) {
    const auto explains = [&](const auto& entry) {
      return entry.second == finding.id && entry.first.covers(signature);
    };
    if (std::ranges::any_of(explained_, explains)) return &finding;
    if (finding.known != nullptr && finding.known->shows_as(signature)) return &finding;
  }
  return nullptr;
}

void Search::triage_next(std::unique_lock<std::mutex>& locked) {
  const Candidate candidate = std::move(queue_.front());
  queue_.pop_front();
  const Signature& signature = candidate.failure.signature;
  if (is_tolerated(candidate.failure)) {
    // With two libraries in the step, either may have done it.
    if (const auto libraries = signature.libraries(); libraries.size() == 1) {
      summary_.notes[libraries[0] + ":stops"] =
          is_cost_of_size(candidate.failure)
              ? "runs out of time or memory on some huge tensors"
              : "aborts or follows a null pointer when some allocations fail";
    }
    return;
  }
  if (stopping_ || explanation_of(signature) != nullptr) return;
  if (failed_confirmations_[signature.to_text()] >= kMostConfirmations) return;
  is_triaging_ = true;
  const double allowed = is_out_of_time() ? kHurriedSeconds : plan_.minimize_seconds;
  locked.unlock();
  Finding finding = triage(server_, candidate, allowed);
  locked.lock();
  is_triaging_ = false;
  record(std::move(finding), signature);
}

std::string Search::adopt(const Candidate& candidate) {
  const Signature& signature = candidate.failure.signature;
  if (const Finding* finding = explanation_of(signature)) return finding->id;
  return record(triage(server_, candidate, plan_.minimize_seconds), signature);
}

std::string Search::record(Finding finding, const Signature& met_as) {
  const bool is_confirmed = finding.reproduced > 0;
  std::string id = finding.id;
  summary_.judge(finding);
  if (is_confirmed) {
    explained_.emplace_back(with_leading_trait(finding.failure.signature), id);
    explained_.emplace_back(met_as, id);
    steer_round(finding.failure.signature);
    std::erase_if(summary_.unconfirmed, [&](const Finding& other) {
      return finding.failure.signature.covers(other.failure.signature);
    });
    // Minimising may have shown it to be one that we have, met in another way.
    if (summary_.has_finding(id)) return id;
  } else {
    ++failed_confirmations_[met_as.to_text()];
    const auto has_id = [&](const Finding& other) { return other.id == id; };
    if (std::ranges::any_of(summary_.unconfirmed, has_id) ||
        std::ranges::any_of(summary_.findings, has_id)) {
      return id;
    }
  }
  if (is_confirmed && plan_.fail_fast && finding.is_new()) stopping_ = true;
  auto& list = is_confirmed ? summary_.findings : summary_.unconfirmed;
  summary_.seconds = seconds();
  observer_.on_finding(summary_, list.emplace_back(std::move(finding)));
  return id;
}

}  // namespace tensorsan
