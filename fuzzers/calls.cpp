// Recorded calls with something changed. Each job names one function and its recordings.
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <unordered_set>
#include <utility>

#include "core/calls/changes.hpp"
#include "core/calls/exemptions.hpp"
#include "core/calls/steps.hpp"
#include "core/calls/variation.hpp"
#include "core/program/printer.hpp"
#include "core/support/clock.hpp"
#include "core/support/format.hpp"
#include "fuzzers/target.hpp"
#include "worker/calls/recordings.hpp"
#include "worker/executor/faults.hpp"
#include "worker/executor/steps/calls.hpp"
#include "worker/oracles/features.hpp"

namespace tensorsan {
namespace {

using namespace calls;

// One program in this many runs although one like it has crashed, in case that hides another bug.
constexpr uint64_t kUnsteeredEvery = 64;
constexpr uint64_t kUnchangedEvery = 16;
constexpr uint64_t kFullLeakCheckEvery = 48;
constexpr size_t kMostRemembered = size_t{1} << 18;
constexpr size_t kMostChanges = 8;
// Large arrays, huge integers and threads get this much of a function's time.
constexpr double kCostlyShare = 0.25;
// A new worker's first programs do not depend on the clock, so a seed fixes the shallow findings.
constexpr uint64_t kCheapAtFirst = 64;
constexpr double kQuickSeconds = 0.002;
constexpr double kLeastSecondsAllowed = 0.05;
constexpr double kSlowdownAllowed = 20;

struct FunctionSearch {
  std::string name;
  std::vector<LoadedRecording*> recordings;
  std::span<const Signature> avoided;
  double seconds = 0;
  double costly_seconds = 0;
  bool drew_costly = false;  // Of the input that is about to run.
};

FunctionSearch search;
std::unordered_set<uint64_t> tried;
const Progress* watched_progress = nullptr;

void start_job(const Job& job) {
  search.avoided = job.avoided;
  if (search.name == job.function) return;
  search = {job.function, {}, job.avoided};
  for (const uint64_t offset : job.recordings)
    search.recordings.push_back(&load_recording(job.recordings_file, offset));
}

LoadedRecording* recording_in_job(const Program& program) {
  const auto found = std::ranges::find(search.recordings, program.recording, &Recording::id);
  return found == search.recordings.end() ? nullptr : *found;
}

// The supervisor marks those that cost a worker by leaving their check out.
bool is_avoided(const std::set<std::string>& traits, std::string_view check) {
  return std::ranges::any_of(search.avoided, [&](const Signature& avoided) {
    return avoided.check == check && std::ranges::includes(traits, avoided.traits);
  });
}

bool is_worth_running(const Program& program, const Recording& recording, Random& random) {
  const std::vector<Change> changes = changes_in(program, recording);
  if (changes.size() > kMostChanges + program.steps.size()) return false;
  if (is_avoided(traits_of(program, changes), "") && !random.one_in(kUnsteeredEvery)) return false;
  if (tried.size() > kMostRemembered) tried.clear();
  return tried.insert(stable_hash(to_text(program))).second;
}

double recorded_seconds(const Recording& recording) {
  double seconds = 0;
  for (const RecordedCall& call : recording.calls) seconds += call.microseconds * 1e-6;
  return seconds;
}

// The quicker of two, unless both are quick, or one slow example would use up the function's time.
LoadedRecording* pick_recording(Random& random) {
  LoadedRecording* one = random.pick(search.recordings);
  LoadedRecording* other = random.pick(search.recordings);
  return recorded_seconds(*one) > kQuickSeconds + 2 * recorded_seconds(*other) ? other : one;
}

void mutate_call(Program& program, const Mix&, Random& random) {
  constexpr int kTries = 24;
  const Program parent = std::move(program);
  static uint64_t mutations = 0;
  search.drew_costly = ++mutations > kCheapAtFirst &&
                       search.costly_seconds < kCostlyShare * search.seconds && random.one_in(2);
  for (int tries = 0; tries < kTries; ++tries) {
    LoadedRecording* recording = random.one_in(4) ? recording_in_job(parent) : nullptr;
    const bool is_fresh = recording == nullptr;
    if (is_fresh) recording = pick_recording(random);
    program = is_fresh ? recorded_program(*recording) : parent;
    // Mostly single changes, and more once those are used up. A large library leaves each function
    // few programs, so only some of them may go to recordings as they are.
    const bool may_vary = std::ranges::none_of(recording->calls, trusts_its_caller);
    const bool is_unchanged = is_fresh && random.one_in(kUnchangedEvery);
    for (int left = may_vary && !is_unchanged ? 1 + int(random.one_in(5)) + tries / 4 : 0; left > 0;
         --left) {
      vary(program, *recording, search.name, search.drew_costly ? Cost::any : Cost::cheap, random);
    }
    if (is_worth_running(program, *recording, random)) return;
  }
}

void cross_calls(Program& program, const Program&, Random& random) {
  mutate_call(program, {}, random);
}

// Ends the worker if one call uses far more processor time than its example did. Other sizes and
// values may well take long, so that is no finding; the search only keeps away from them.
class TimeLimit {
 public:
  TimeLimit(const Progress& progress, const Recording& recording) {
    watched_progress = &progress;
    std::signal(SIGPROF, [](int) {
      static uint64_t heartbeat = 0;
      if (std::exchange(heartbeat, watched_progress->heartbeat) == watched_progress->heartbeat) {
        die_of(Kind::deadlock, kTooSlowCheck, "a varied call took too long");
      }
    });
    const double seconds = kLeastSecondsAllowed + kSlowdownAllowed * recorded_seconds(recording);
    set(int64_t(std::min(seconds, 10.0) * 1e6));
  }
  TimeLimit(const TimeLimit&) = delete;
  ~TimeLimit() { set(0); }

 private:
  static void set(int64_t microseconds) {
    const timeval period = {microseconds / 1000000, microseconds % 1000000};
    const itimerval timer = {period, period};
    setitimer(ITIMER_PROF, &timer, nullptr);
  }
};

void run_call(WorkerState& state, const Program& program, std::span<const Signature>) {
  LoadedRecording* recording = recording_in_job(program);
  if (recording == nullptr) return;
  const Stopwatch clock;
  const std::vector<Change> changes = changes_in(program, *recording);
  const std::set<std::string> traits = traits_of(program, changes);
  std::optional<TimeLimit> limit;
  if (std::ranges::any_of(changes, may_take_long)) limit.emplace(*state.progress, *recording);
  const bool is_full = changes.empty() || state.progress->program % kFullLeakCheckEvery == 0;
  const bool knows_leak = std::ranges::any_of(search.avoided, &Signature::is_drift);
  const Outcomes outcomes = run_calls(state, program,
                                      knows_leak ? Thoroughness::without_leaks
                                      : is_full  ? Thoroughness::full
                                                 : Thoroughness::quick);
  limit.reset();
  for (const auto& [handle, outcome] : outcomes) {
    const std::string& function =
        recording->calls[call_index_of(*maker_of(program, handle))].function;
    Tally& tally = state.outcome.tallies[function + std::string(kTallySuffix)];
    ++(outcome.raised ? tally.refused : tally.worked);
    // A change that the function accepts is worth building on.
    for (const Change& change : changes) {
      if (!outcome.raised) features::note(recording->id, function, change.trait, change.step);
    }
  }
  if (!recording->obstacle.empty())
    state.outcome.notes[recording->sites[0]] = text("{}: {}", search.name, recording->obstacle);
  auto& failure = state.outcome.failure;
  if (failure && is_avoided(traits, failure->signature.check)) {
    // Proving that again for every variation would take most of the function's time.
    recording->is_random = recording->is_random || failure->signature.check == kUninitialisedCheck;
    failure.reset();
  }
  search.seconds += clock.seconds();
  if (search.drew_costly) search.costly_seconds += clock.seconds();
}

}  // namespace

const FuzzTarget kCallsTarget = {"calls",  mutate_call, cross_calls, [](const Program&) {},
                                 run_call, start_job};

}  // namespace tensorsan
