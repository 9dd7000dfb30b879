#include "supervisor/findings/confirmation.hpp"

#include <algorithm>
#include <array>

#include "core/messages/checks.hpp"
#include "core/program/printer.hpp"
#include "core/program/product_operation.hpp"
#include "core/support/clock.hpp"
#include "supervisor/findings/size_cost.hpp"

namespace tensorsan {
namespace {

constexpr int kConfirmations = 5;
constexpr uint64_t kSchedulesToTry = 400;
constexpr int kRepeats = 2048;
constexpr double kRepeatingSeconds = 5;

}  // namespace

bool runs_freely(const Program& program) {
  return program.is_threaded() && program.schedule.scheduler == Scheduler::free;
}

// What free threads met by chance replays only by chance, so look for a schedule that forces it.
std::optional<Candidate> with_forced_schedule(Worker& worker, Candidate candidate) {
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

// A product may fail on what one of other sides left behind, such as a scratch buffer that is
// sized or cleared only once.
std::optional<Candidate> after_other_sides(Worker& worker, Candidate candidate) {
  if (candidate.program.steps.size() != 1 || candidate.program.backends().empty()) return {};
  const Step failed = candidate.program.steps[0];
  using Change = int64_t(int64_t side);
  for (Change* change : std::to_array<Change*>({[](int64_t side) { return (side / 64 + 1) * 64; },
                                                [](int64_t side) { return side * 2; },
                                                [](int64_t side) { return (side + 1) / 2; },
                                                [](int64_t) { return int64_t{1}; }})) {
    Step earlier = failed;
    for (const std::string_view side : {"m", "n", "k"})
      earlier.set(side, std::min(change(failed.number(side)), kLongestSide));
    candidate.program.steps = {earlier, failed};
    worker.retire();
    if (!is_interrupted() && worker.run(candidate.program).failure) return candidate;
  }
  return std::nullopt;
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

bool is_tolerated(const Failure& failure) {
  if (is_cost_of_size(failure) || failure.signature.check == kOwnTrap) return true;
  const Signature& signature = failure.signature;
  return check_named(signature.check).is_usual_without_memory &&
         signature.traits.contains("allocation-failure");
}

}  // namespace tensorsan
