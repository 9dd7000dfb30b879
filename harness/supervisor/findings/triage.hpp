#pragma once

#include <functional>

#include "supervisor/findings/acceptance.hpp"
#include "supervisor/findings/confirmation.hpp"
#include "supervisor/findings/finding.hpp"
#include "supervisor/findings/normal_form.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan {

inline constexpr int kAttempts = 10;

// What a minimised finding is to the search that met it, which decides what more is spent on it.
enum class Novelty {
  unexpected,  // Its rate is measured in fresh processes.
  expected,    // It is known or accepted. Its rate is measured in one process, while that lives.
  duplicate,   // It is dropped, so it needs no rate, stacks or listing.
};

// How much is done for an expected finding.
enum class Detail {
  full,
  no_rate,     // It is run once.
  steps_only,  // Nor does it get stacks, or a listing as source code.
};

// Workers that last from one triage to the next, since their first jobs are slow.
struct TriageWorkers {
  explicit TriageWorkers(ForkServer& server) : renderer(server), spare(server) {}

  Worker renderer;
  Worker spare;  // For programs that need no fresh process.
};

struct TriagePlan {
  double seconds;            // For minimising.
  bool may_run_over = true;  // For a library so slow that they would allow only a few tries.
  std::function<Novelty(const Finding&)> novelty_of = [](const Finding&) {
    return Novelty::unexpected;
  };
  // If set, a candidate that proves to be an expected bug gets that bug's stored program.
  const Baseline* baseline = nullptr;
  Detail detail = Detail::full;
};

// Confirms a failure alone in a fresh process, minimises it, finds its cause, and measures how
// often it repeats. `reproduced` is 0 if it never did. After Ctrl-C, it returns what it has.
Finding triage(ForkServer& server, TriageWorkers& workers, const Candidate& candidate,
               const TriagePlan& plan);

// Runs `program` in up to `attempts` fresh processes. If it fails, the finding keeps this program,
// and has the cause and id of its minimised form.
Finding measure(ForkServer& server, const Program& program, int attempts);

// The failure of `program` in the first of a few fresh processes that has one.
std::optional<Failure> first_failure(ForkServer& server, const Program& program);
// The minimised form of a failure, with its cause and id but no rate. Each simpler program is run
// up to `tries` times.
Finding diagnose(ForkServer& server, FailingProgram failing, int tries = 1);

}  // namespace tensorsan
