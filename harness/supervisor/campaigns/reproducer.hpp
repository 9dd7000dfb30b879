#pragma once

#include <optional>
#include <string>

#include "supervisor/findings/triage.hpp"

// What it takes to say that a stored program no longer fails.
namespace tensorsan {

// A program, and what its comments say of it.
struct Reproducer {
  Program program;
  std::optional<double> failure_rate = {};  // When it was stored.
  bool is_of_a_finding = false;             // As opposed to a program that somebody wrote.
  bool expects_refusal = false;
};

// Throws InputError, which names `origin`.
Reproducer parse_reproducer(const std::string& listing, const std::string& origin);
Reproducer load_reproducer(const std::string& path);

// How many runs miss a failure of this rate less than once in a thousand times, even if the rate
// was measured twice too high.
int attempts_for_rate(double rate);

// Why `result`, a run of it that did not fail, shows nothing; or nothing if it does. A library may
// mend a bug by refusing an unusual tensor, so not every refusal is a reason.
std::string why_not_replayed(ForkServer& server, const Reproducer& reproducer,
                             const Result& result);

// Runs it up to `repeats` times in the worker's one process, or for about a second.
Result run_repeatedly(Worker& worker, Program program, int repeats);

struct Replay {
  Finding finding;           // Its `reproduced` is 0 if it did not fail.
  std::string refusal = {};  // Of a step, in a run that passed.
  std::string gap = {};      // Why it has not passed, although it did not fail.
};

// Runs it in fresh processes: `attempts` times, or else as often as its stored rate calls for and
// at least `usual_attempts` times. Throws InputError if it is interrupted.
Replay replay_reproducer(ForkServer& server, const Reproducer& reproducer,
                         std::optional<int> attempts, int usual_attempts = kAttempts);

}  // namespace tensorsan
