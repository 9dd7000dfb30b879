#pragma once

#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/worker.hpp"

namespace tensorsan {

inline constexpr int kAttempts = 10;

// Confirms a failure alone in a fresh process, minimises it, and measures how often it repeats.
// `reproduced` is 0 if it never did. After Ctrl-C, it returns what it has.
Finding triage(ForkServer& server, const Candidate& candidate, double seconds);

// Runs `program` in up to `attempts` fresh processes. If it fails, the result tells the story.
Finding measure(ForkServer& server, const Program& program, int attempts);

// Stopping dead when memory runs out corrupts nothing, and is what most libraries do.
bool is_tolerated(const Failure& failure);

}  // namespace tensorsan
