#pragma once

#include <optional>

#include "supervisor/findings/acceptance.hpp"
#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/worker.hpp"

// A bug is expected if it is on the known list or in the baseline. Both store a minimal program, so
// a search that meets such a bug need not minimise it again.
namespace tensorsan {

// The stored program of an expected bug that `candidate` looks like, if the server can run it.
std::optional<Program> stored_program_like(const Candidate& candidate, const ForkServer& server,
                                           const Baseline& baseline);

// Whether the candidate's failure goes away with the trigger of the bug that `minimal` shows. If it
// stays, the two only look alike.
bool needs_trigger_of(Worker& worker, const Candidate& candidate, const Program& minimal);

// The candidate's program without that trigger, or nothing if no other program is left.
std::optional<Program> cleared_of(const Candidate& candidate, const Program& minimal);

}  // namespace tensorsan
