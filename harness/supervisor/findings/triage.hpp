#pragma once

#include <functional>

#include "supervisor/findings/finding.hpp"
#include "supervisor/findings/normal_form.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan {

inline constexpr int kAttempts = 10;

// Confirms a failure alone in a fresh process, minimises it, finds its cause, and measures how
// often it repeats. `reproduced` is 0 if it never did. The rate of a finding that `is_duplicate` is
// not measured. After Ctrl-C, it returns what it has.
Finding triage(ForkServer& server, const Candidate& candidate, double seconds,
               const std::function<bool(const Finding&)>& is_duplicate = {});

// Runs `program` in up to `attempts` fresh processes. If it fails, the finding keeps this program,
// and has the cause and id of its minimised form.
Finding measure(ForkServer& server, const Program& program, int attempts);

// The failure of `program` in the first of a few fresh processes that has one.
std::optional<Failure> first_failure(ForkServer& server, const Program& program);
// The minimised form of a failure, with its cause and id but no rate. Each simpler program is run
// up to `tries` times.
Finding diagnose(ForkServer& server, FailingProgram failing, int tries = 1);

// Aborting when memory runs out corrupts nothing, and is what most libraries do.
bool is_tolerated(const Failure& failure);

}  // namespace tensorsan
