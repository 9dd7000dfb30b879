#include "supervisor/findings/expected_bugs.hpp"

#include <algorithm>
#include <filesystem>

#include "core/program/parser.hpp"
#include "core/program/repair.hpp"
#include "supervisor/findings/conditions.hpp"

namespace tensorsan {

std::optional<Program> stored_program_like(const Candidate& candidate, const ForkServer& server,
                                           const Baseline& baseline) {
  const Hello& hello = server.hello;
  const Cause observed = observed_cause(candidate.failure, candidate.program);
  const KnownBug* known =
      match_known_bug({candidate.failure.signature, observed, hello.kernels}, hello.versions);
  Program program;
  if (known != nullptr && known->affects(hello.versions)) {
    if (std::filesystem::exists(known->program_path()))
      program = load_program(known->program_path());
  } else {
    const auto accepted = std::ranges::find_if(
        baseline, [&](const auto& entry) { return explains(entry.second.cause, observed); });
    if (accepted != baseline.end()) program = accepted->second.parsed_program();
  }
  if (!program.recording.empty() || !server.can_run(program)) return std::nullopt;
  return program;
}

bool needs_trigger_of(Worker& worker, const Candidate& candidate, const Program& minimal) {
  const auto cleared = cleared_of(candidate, minimal);
  const auto failure = cleared ? worker.run(*cleared).failure : std::nullopt;
  const Signature& met = candidate.failure.signature;
  return !failure || failure->signature.check != met.check || failure->signature.sites != met.sites;
}

std::optional<Program> cleared_of(const Candidate& candidate, const Program& minimal) {
  const Program met = repaired(candidate.program);
  Program program = without_trigger(met, minimal);
  // A bug that needs nothing unusual can only be taken away with the step that it stopped at.
  if (program == met && size_t(candidate.failure.step) < program.steps.size()) {
    program.steps.erase(program.steps.begin() + candidate.failure.step);
    program = repaired(std::move(program));
  }
  if (program.steps.empty() || program == met) return std::nullopt;
  return program;
}

}  // namespace tensorsan
