#include "supervisor/findings/triage.hpp"

#include "core/gemm/conventions.hpp"
#include "core/messages/checks.hpp"
#include "core/support/clock.hpp"
#include "core/support/strings.hpp"
#include "supervisor/findings/call_triage.hpp"
#include "supervisor/findings/conditions.hpp"
#include "supervisor/findings/expected_bugs.hpp"
#include "supervisor/findings/reach.hpp"
#include "supervisor/listing/rendering.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/processes/symbols.hpp"

namespace tensorsan {
namespace {

constexpr int kMostTries = 20;
constexpr int kTriesForFirstFailure = 3;
constexpr double kDiagnosingSeconds = 10;
// A finding that is not minimal hides no other case of its bug, so each of those would cost as much
// again. So a slow library gets this many tries, if they take no longer than this.
constexpr int kLeastTries = 120;
constexpr double kSecondsForLeastTries = 30;
// A hang must outlast a longer wait once.
constexpr Patience kLongPatience = {3, 5};

void name_libraries(Program& program, const ForkServer& server) {
  program.sanitizer = server.setup.sanitizer;
  program.blas = server.setup.blas;
  const Hello& hello = server.hello;
  program.kernels = contains(hello.kernel_families, hello.kernels) ? hello.kernels : "";
  program.libraries.clear();
  if (contains(program.backends(), gemm::kernel::kBackend))
    program.libraries = server.setup.libraries;
  if (server.setup.compute_sanitizer) program.libraries.emplace_back(kComputeSanitizer);
  for (const auto& [runtime, spec] : server.hello.loaded) {
    if (contains(program.runtimes(), runtime) && !contains(kBuiltInRuntimes, runtime)) {
      program.libraries.push_back(spec);
    }
  }
}

struct Effort {
  double seconds;
  int tries = 1;  // For each simpler program, before it counts as passing.
  bool always_fresh = false;
  bool may_run_over = true;
};

// Enough to see a failure of the measured rate about 98 times in 100.
int tries_for(const Finding& measured) {
  if (measured.reproduced == measured.attempts) return 1;
  return std::min(kMostTries, 4 * measured.attempts / measured.reproduced);
}

// Minimises the finding's program, and finds its cause.
void shrink(Worker& worker, Finding& finding, const Effort& effort) {
  if (finding.failure.kind == Kind::deadlock) worker.patience = kForConfirmedHang;
  const Stopwatch clock;
  int tried = 0;
  const auto has_time = [&] {
    const double allowed = std::max(
        effort.seconds, effort.may_run_over && tried < kLeastTries ? kSecondsForLeastTries : 0);
    return clock.seconds() < allowed && !is_interrupted();
  };
  const RunProgram run = [&](const Program& program) {
    ++tried;
    const int tries = runs_freely(program) ? kMostTries : effort.tries;
    Result result;
    for (int attempt = 0; attempt < tries && !result.failure && !is_interrupted(); ++attempt) {
      if (effort.always_fresh) worker.retire();
      result = worker.run(program);
    }
    return result;
  };
  FailingProgram failing = {finding.program, finding.failure};
  normalize(failing, [&](const Program& program) { return has_time() ? run(program) : Result(); });
  finding.is_minimal = has_time();
  // In a program that is still long, most types and sizes are accidents, and too many to try.
  finding.cause = finding.is_minimal ? needed_cause(failing, run)
                                     : observed_cause(failing.failure, failing.program);
  finding.program = std::move(failing.program);
  finding.failure = std::move(failing.failure);
}

Finding repeat(Worker& worker, const Program& program, int attempts, bool always_fresh = true) {
  Finding finding;
  finding.program = program;
  for (int lost = 0; finding.attempts < attempts && lost < attempts && !is_interrupted();) {
    if (always_fresh || finding.attempts == 0) worker.retire();
    const Result result = worker.run(program, finding.reproduced == 0);
    ++(result.was_cut_short ? lost : finding.attempts);
    if (!result.failure || is_tolerated(*result.failure)) continue;
    if (finding.reproduced++ > 0) continue;
    finding.failure = *result.failure;
    if (finding.failure.kind == Kind::deadlock) worker.patience = kForConfirmedHang;
  }
  return finding;
}

// The triage of one candidate.
class Triage {
 public:
  Triage(ForkServer& server, TriageWorkers& workers, const TriagePlan& plan)
      : server_(server), workers_(workers), plan_(plan) {
    worker_.patience = kLongPatience;
  }

  Finding run(const Candidate& candidate) {
    const Stopwatch clock;
    auto recognized = recognize(candidate);
    Finding finding = recognized ? std::move(*recognized) : confirm_and_refine(candidate);
    if (finding.cause.symptom.empty())
      finding.cause = plain_cause(finding.failure, finding.program);
    if (novelty_ != Novelty::duplicate && finding.reproduced > 0) describe(finding);
    finding.found_after = candidate.found_after;
    finding.triage_seconds = clock.seconds();
    finding.index = candidate.index;
    name_libraries(finding.program, server_);
    identify(finding, server_.hello);
    return finding;
  }

 private:
  void classify(Finding& minimal) {
    identify(minimal, server_.hello);
    novelty_ = plan_.novelty_of(minimal);
  }

  // The finding of an expected bug's stored program, if that is the bug which the candidate met.
  std::optional<Finding> recognize(const Candidate& candidate) {
    const auto stored = plan_.baseline != nullptr
                            ? stored_program_like(candidate, server_, *plan_.baseline)
                            : std::nullopt;
    if (!stored) return std::nullopt;
    // The search has waited for this hang in full.
    const bool hangs = candidate.failure.kind == Kind::deadlock;
    if (hangs) worker_.patience = kForConfirmedHang;
    auto finding = finding_of(*stored, candidate, hangs ? worker_ : workers_.spare);
    worker_.patience = kLongPatience;
    if (!finding) novelty_ = Novelty::unexpected;
    return finding;
  }

  std::optional<Finding> finding_of(const Program& stored, const Candidate& candidate,
                                    Worker& worker) {
    const auto failure = worker.run(stored, plan_.detail != Detail::steps_only).failure;
    if (!failure || is_tolerated(*failure)) return std::nullopt;
    Finding finding = {{}, *failure, stored};
    finding.attempts = finding.reproduced = 1;
    finding.is_minimal = true;
    finding.cause = needed_cause({stored, *failure},
                                 [&](const Program& program) { return worker.run(program); });
    classify(finding);
    if (novelty_ == Novelty::unexpected || !needs_trigger_of(worker, candidate, stored))
      return std::nullopt;
    // Each run of a hang takes seconds.
    const bool needs_rate = novelty_ == Novelty::expected && plan_.detail == Detail::full &&
                            failure->kind != Kind::deadlock;
    while (needs_rate && finding.attempts < kAttempts) {
      const Result result = worker.run(stored);
      if (result.was_cut_short) break;
      ++finding.attempts;
      finding.reproduced += result.failure && !is_tolerated(*result.failure) ? 1 : 0;
    }
    return finding;
  }

  Finding confirm_and_refine(const Candidate& candidate) {
    Finding finding = {{}, candidate.failure, candidate.scheduled.value_or(candidate.program)};
    const auto forced = with_forced_schedule(worker_, candidate);
    if ((forced && confirm(worker_, *forced, finding)) || confirm(worker_, candidate, finding)) {
      refine(finding);
    } else if (const auto second = after_other_sides(worker_, candidate)) {
      if (confirm(worker_, *second, finding)) refine(finding);
    } else if (const auto repeated = after_repeats(worker_, candidate)) {
      Finding again = {{}, repeated->failure, repeated->program};
      if (confirm(worker_, *repeated, again)) refine(again);
      // So many runs also give a fluke of timing its chance.
      if (again.reproduced == kAttempts || novelty_ == Novelty::duplicate) return again;
    }
    return finding;
  }

  // Minimises a confirmed finding, and measures its rate unless it is a duplicate.
  void refine(Finding& finding) {
    const Finding confirmed = finding;
    Finding measured;
    // Reusing a process is far quicker, but what an earlier try left there can mislead.
    for (const bool always_fresh : {false, true}) {
      if (measured.reproduced > 0 || is_interrupted()) break;
      if (!always_fresh && check_named(confirmed.failure.signature.check).needs_fresh_process)
        continue;
      finding = confirmed;
      shrink(worker_, finding, {plan_.seconds, 1, always_fresh, plan_.may_run_over});
      classify(finding);
      if (novelty_ == Novelty::duplicate) return;
      measured = measure_rate(finding.program, always_fresh);
      // Single tries leave needless steps and conditions in a program that fails only at times.
      if (measured.reproduced > 0 && tries_for(measured) > 1 && !runs_freely(finding.program)) {
        shrink(worker_, finding,
               {plan_.seconds, tries_for(measured), always_fresh, plan_.may_run_over});
        if (finding.program != measured.program)
          measured = repeat(worker_, finding.program, kAttempts);
      }
    }
    if (measured.reproduced == 0 && !is_interrupted()) {
      finding = confirmed;
      measured = repeat(worker_, finding.program, kAttempts);
      ++measured.attempts;
      if (measured.reproduced++ == 0) measured.failure = finding.failure;
    }
    if (measured.reproduced == 0) return;
    finding.failure = std::move(measured.failure);
    finding.attempts = measured.attempts;
    finding.reproduced = measured.reproduced;
  }

  Finding measure_rate(const Program& program, bool always_fresh) {
    if (novelty_ == Novelty::expected) {
      const int attempts = plan_.detail == Detail::full ? kAttempts : 1;
      Finding measured = repeat(worker_, program, attempts, always_fresh);
      if (measured.reproduced == attempts) return measured;
    }
    return repeat(worker_, program, kAttempts);
  }

  void describe(Finding& finding) {
    const Detail detail = novelty_ == Novelty::expected ? plan_.detail : Detail::full;
    if (detail == Detail::full) measure_reach(worker_, finding);
    // A known bug is in somebody else's source.
    symbolize(finding.failure, detail == Detail::full && finding.known == nullptr);
    if (detail != Detail::steps_only)
      finding.listing = listing_for(server_, workers_.renderer, finding.program, finding.failure);
  }

  ForkServer& server_;
  TriageWorkers& workers_;
  const TriagePlan& plan_;
  Worker worker_{server_};
  Novelty novelty_ = Novelty::unexpected;
};

}  // namespace

std::optional<Failure> first_failure(ForkServer& server, const Program& program) {
  Worker worker(server);
  for (int attempt = 0; attempt < kTriesForFirstFailure && !is_interrupted(); ++attempt) {
    Result result = worker.run(program);
    if (result.failure) return std::move(result.failure);
    worker.retire();
  }
  return std::nullopt;
}

Finding diagnose(ForkServer& server, FailingProgram failing, int tries) {
  Worker worker(server);
  Finding finding = {{}, std::move(failing.failure), std::move(failing.program)};
  shrink(worker, finding,
         {kDiagnosingSeconds, tries,
          check_named(finding.failure.signature.check).needs_fresh_process});
  identify(finding, server.hello);
  return finding;
}

Finding measure(ForkServer& server, const Program& program, int attempts) {
  if (!program.recording.empty()) return calls::measure(server, program, attempts);
  Worker worker(server);
  worker.patience = kLongPatience;
  Finding finding = repeat(worker, program, attempts);
  if (finding.reproduced == 0) return finding;
  const Finding minimal = diagnose(server, {program, finding.failure}, tries_for(finding));
  finding.id = minimal.id;
  finding.cause = minimal.cause;
  finding.minimal = minimal.program;
  finding.known = minimal.known;
  finding.resembles = minimal.resembles;
  blame_creator(finding, server.hello);
  measure_reach(worker, finding);
  symbolize(finding.failure);
  Worker renderer(server);
  finding.listing = listing_for(server, renderer, program, finding.failure);
  return finding;
}

Finding triage(ForkServer& server, TriageWorkers& workers, const Candidate& candidate,
               const TriagePlan& plan) {
  if (!candidate.program.recording.empty()) return calls::triage(server, candidate, plan.seconds);
  return Triage(server, workers, plan).run(candidate);
}

}  // namespace tensorsan
