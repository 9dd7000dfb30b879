#include "supervisor/findings/triage.hpp"

#include "core/messages/checks.hpp"
#include "core/program/minimizer.hpp"
#include "core/program/printer.hpp"
#include "core/support/clock.hpp"
#include "core/support/strings.hpp"
#include "supervisor/findings/reach.hpp"
#include "supervisor/findings/size_cost.hpp"
#include "supervisor/listing/rendering.hpp"
#include "supervisor/processes/gpu.hpp"
#include "supervisor/processes/symbols.hpp"

namespace tensorsan {
namespace {

constexpr int kConfirmations = 5;
constexpr uint64_t kSchedulesToTry = 400;
constexpr int kRepeats = 2048;
constexpr double kRepeatingSeconds = 5;
// A hang must outlast a longer wait once. After that, a short one tells it from a healthy run.
constexpr Patience kDoubting = {3, 5};
constexpr Patience kConvinced = {0.2, 0.4};

// A simpler program may involve less than the original did, but nothing else.
bool is_same_cause(const std::optional<Failure>& seen, const Signature& original) {
  return seen && seen->signature.covers(original);
}

void name_libraries(Program& program, const ForkServer& server) {
  program.sanitizer = server.setup.sanitizer;
  program.blas = server.setup.blas;
  const Hello& hello = server.hello;
  program.kernels = contains(hello.kernel_families, hello.kernels) ? hello.kernels : "";
  program.libraries.clear();
  if (server.setup.compute_sanitizer) program.libraries.emplace_back(kComputeSanitizer);
  for (const auto& [runtime, spec] : server.hello.loaded) {
    if (contains(program.runtimes(), runtime) && !contains(kBuiltInRuntimes, runtime)) {
      program.libraries.push_back(spec);
    }
  }
}

bool runs_freely(const Program& program) {
  return program.is_threaded() && program.schedule.scheduler == Scheduler::free;
}

// What free threads met by chance replays only by chance, so look for a schedule that forces it.
std::optional<Candidate> under_control(Worker& worker, Candidate candidate) {
  if (!runs_freely(candidate.program)) return std::nullopt;
  for (uint64_t seed = 0; seed < kSchedulesToTry && !is_interrupted(); ++seed) {
    candidate.program.schedule = {seed % 4 == 3 ? Scheduler::pct : Scheduler::random, seed, 3};
    if (!worker.run(candidate.program).failure) continue;
    candidate.scheduled = worker.with_switches(candidate.program);
    return candidate;
  }
  return std::nullopt;
}

// A failure that needs what earlier programs left behind, such as a count that wraps or a pool
// that fills, may come again if one program does all of that itself.
std::optional<Candidate> after_repeats(Worker& worker, Candidate candidate) {
  Program& program = candidate.program;
  if (program.is_threaded() || program.fails_allocations() || !program.backends().empty())
    return {};
  program.repeats = kRepeats;
  Job job;
  job.program = to_text(program);
  const Stopwatch clock;
  worker.retire();
  const Result result =
      worker.run(job, [&] { return clock.seconds() > kRepeatingSeconds || is_interrupted(); });
  if (!result.failure || result.failure->signature.check != candidate.failure.signature.check) {
    return std::nullopt;
  }
  return candidate;
}

// Each program runs first in its process, so nothing that ran earlier can be the cause.
bool confirm(Worker& worker, const Candidate& candidate, Finding& finding) {
  for (int attempt = 0; attempt < kConfirmations && !is_interrupted(); ++attempt) {
    const bool written_out = candidate.scheduled && attempt % 2 == 0;
    const Program& program = written_out ? *candidate.scheduled : candidate.program;
    worker.retire();
    const Result result = worker.run(program);
    if (result.was_cut_short) continue;
    ++finding.attempts;
    if (!result.failure || is_tolerated(*result.failure)) continue;
    finding.failure = *result.failure;
    finding.program = worker.with_switches(program);
    finding.reproduced = 1;
    return true;
  }
  return false;
}

void shrink(Worker& worker, Finding& finding, double seconds, bool always_fresh) {
  const Stopwatch clock;
  const auto has_time = [&] { return clock.seconds() < seconds && !is_interrupted(); };
  const auto still_fails = [&](const Program& program) {
    const int tries = runs_freely(program) ? 20 : 1;
    for (int attempt = 0; attempt < tries && has_time(); ++attempt) {
      if (always_fresh) worker.retire();
      const Result result = worker.run(program);
      if (!is_same_cause(result.failure, finding.failure.signature)) continue;
      finding.failure = *result.failure;
      return true;
    }
    return false;
  };
  // Most programs fail long before their end, and a failing try costs far more than a passing one.
  if (const int step = finding.failure.step; step >= 0 && !finding.program.is_threaded()) {
    Program prefix = finding.program;
    prefix.steps.erase(prefix.steps.begin() + std::min<size_t>(step + 1, prefix.steps.size()),
                       prefix.steps.end());
    if (prefix != finding.program && still_fails(prefix)) finding.program = prefix;
  }
  finding.program = minimize(finding.program, still_fails);
  finding.is_minimal = has_time();
}

Finding repeat(Worker& worker, const Program& program, int attempts) {
  Finding finding;
  finding.program = program;
  for (int lost = 0; finding.attempts < attempts && lost < attempts && !is_interrupted();) {
    worker.retire();
    const Result result = worker.run(program, finding.reproduced == 0);
    ++(result.was_cut_short ? lost : finding.attempts);
    if (!result.failure || is_tolerated(*result.failure)) continue;
    if (finding.reproduced++ > 0) continue;
    finding.failure = *result.failure;
    if (finding.failure.kind == Kind::deadlock) worker.patience = kConvinced;
  }
  measure_reach(worker, finding);
  symbolize(finding.failure);
  return finding;
}

// Minimises a confirmed finding, and measures its rate.
void refine(Worker& worker, Finding& finding, double seconds) {
  if (finding.failure.kind == Kind::deadlock) worker.patience = kConvinced;
  const Finding confirmed = finding;
  Finding measured;
  // Reusing a process is far quicker, but what an earlier try left there can mislead.
  for (const bool always_fresh : {false, true}) {
    if (measured.reproduced > 0 || is_interrupted()) break;
    if (!always_fresh && check_named(confirmed.failure.signature.check).needs_fresh_process)
      continue;
    finding = confirmed;
    shrink(worker, finding, seconds, always_fresh);
    measured = repeat(worker, finding.program, kAttempts);
  }
  if (measured.reproduced == 0 && !is_interrupted()) {
    finding = confirmed;
    measured = repeat(worker, finding.program, kAttempts);
    ++measured.attempts;
    if (measured.reproduced++ == 0) measured.failure = finding.failure;
  }
  if (measured.reproduced > 0) {
    measured.is_minimal = finding.is_minimal;
    finding = std::move(measured);
  }
}

}  // namespace

bool is_tolerated(const Failure& failure) {
  if (is_cost_of_size(failure) || failure.signature.check == kOwnTrap) return true;
  const Signature& signature = failure.signature;
  return check_named(signature.check).is_usual_without_memory &&
         signature.traits.contains("allocation-failure");
}

Finding measure(ForkServer& server, const Program& program, int attempts) {
  Worker worker(server);
  worker.patience = kDoubting;
  Finding finding = repeat(worker, program, attempts);
  if (finding.reproduced > 0) finding.listing = listing_for(server, program, finding.failure);
  identify(finding, server.hello.versions);
  return finding;
}

Finding triage(ForkServer& server, const Candidate& candidate, double seconds) {
  const Stopwatch clock;
  Worker worker(server);
  worker.patience = kDoubting;
  Finding finding = {{}, candidate.failure, candidate.scheduled.value_or(candidate.program)};
  const auto forced = under_control(worker, candidate);
  if ((forced && confirm(worker, *forced, finding)) || confirm(worker, candidate, finding)) {
    refine(worker, finding, seconds);
  } else if (const auto repeated = after_repeats(worker, candidate)) {
    Finding again = {{}, repeated->failure, repeated->program};
    if (confirm(worker, *repeated, again)) refine(worker, again, seconds);
    // So many runs also give a fluke of timing its chance.
    if (again.reproduced == kAttempts) finding = std::move(again);
  }
  if (finding.reproduced > 0)
    finding.listing = listing_for(server, finding.program, finding.failure);
  finding.found_after = candidate.found_after;
  finding.triage_seconds = clock.seconds();
  finding.index = candidate.index;
  name_libraries(finding.program, server);
  identify(finding, server.hello.versions);
  return finding;
}

}  // namespace tensorsan
