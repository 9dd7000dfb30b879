#pragma once

#include <optional>

#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/worker.hpp"

// Makes a failure that a search met happen again, alone in a fresh process.
namespace tensorsan {

// If the candidate fails again, `finding` gets that failure and program. It counts the attempts
// either way.
bool confirm(Worker& worker, const Candidate& candidate, Finding& finding);

// Each of these gives a changed candidate that failed, for one that may not fail by itself.
std::optional<Candidate> with_forced_schedule(Worker& worker, Candidate candidate);
std::optional<Candidate> after_other_sides(Worker& worker, Candidate candidate);
std::optional<Candidate> after_repeats(Worker& worker, Candidate candidate);

// Whether the operating system schedules its threads.
bool runs_freely(const Program& program);

// Aborting when memory runs out corrupts nothing, and is what most libraries do.
bool is_tolerated(const Failure& failure);

}  // namespace tensorsan
