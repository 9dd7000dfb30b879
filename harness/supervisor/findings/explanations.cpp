#include "supervisor/findings/explanations.hpp"

#include <algorithm>
#include <bit>

#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// A failure that has a finding's trigger may have another bug's too. That bug will also be met
// alone, so a sample of such failures is enough.
constexpr uint64_t kMatchesTestedFirst = 6;
constexpr uint64_t kMatchesTestedEvery = 64;
// How often minimising may lead back to one finding before failures like it are only sampled.
constexpr int kTriagesOnSuspicion = 3;
constexpr int kTriagesOnEvidence = 12;
constexpr size_t kMostTriggersTakenAway = 3;

// It fails alike and has the finding's traits, but not its type, size or options. Those are the
// simplest that fail, and others may fail as well.
bool nearly_matches(const Finding& finding, const Cause& observed) {
  Cause loose = finding.cause;
  std::erase_if(loose.conditions, [&](const std::string& condition) {
    return !finding.failure.signature.traits.contains(condition);
  });
  return finding.known == nullptr && explains(loose, observed);
}

}  // namespace

bool Explanations::matches(const Finding& finding, const Observation& observed) {
  const auto explains_it = [&](const Cause& cause) { return explains(cause, observed.cause); };
  return (finding.known != nullptr ? finding.known->shows_as(observed)
                                   : explains_it(finding.cause)) ||
         std::ranges::any_of(records_[finding.id].other_causes, explains_it);
}

Explanations::Decision Explanations::decide(const Candidate& candidate,
                                            std::span<const Finding> findings,
                                            std::string_view kernels) {
  const Cause observed = observed_cause(candidate.failure, candidate.program);
  for (const Finding& finding : findings) {
    if (!matches(finding, {candidate.failure.signature, observed, kernels})) continue;
    const uint64_t count = candidate.is_met_once ? 0 : ++records_[finding.id].matches;
    // Each hang costs seconds.
    const bool is_sampled = candidate.failure.kind != Kind::deadlock &&
                            (count <= kMatchesTestedFirst || count % kMatchesTestedEvery == 0);
    return {is_sampled && may_take_away(candidate, finding.id) ? Action::take_away : Action::none,
            &finding};
  }
  for (const Finding& finding : findings) {
    if (!nearly_matches(finding, observed)) continue;
    Record& record = records_[finding.id];
    const uint64_t count = ++record.near_matches;
    const bool is_sampled = count >= kMatchesTestedFirst && std::has_single_bit(count);
    if (record.triages <= kTriagesOnSuspicion || is_sampled) {
      return {Action::triage, &finding};
    }
    if (may_take_away(candidate, finding.id)) return {Action::take_away, &finding};
    return {record.triages <= kTriagesOnEvidence ? Action::triage : Action::none, &finding};
  }
  return {Action::triage};
}

bool Explanations::is_unlike_all(const Candidate& candidate, std::span<const Finding> findings,
                                 std::string_view kernels) {
  const Cause observed = observed_cause(candidate.failure, candidate.program);
  return std::ranges::none_of(findings, [&](const Finding& finding) {
    return matches(finding, {candidate.failure.signature, observed, kernels}) ||
           nearly_matches(finding, observed);
  });
}

bool Explanations::may_take_away(const Candidate& candidate, const std::string& id) {
  return candidate.cleared_of.size() < kMostTriggersTakenAway &&
         !contains(candidate.cleared_of, id);
}

void Explanations::note_alias(const Finding& finding, const Cause& cause) {
  if (finding.known == nullptr && !explains(finding.cause, cause)) {
    records_[finding.id].other_causes.push_back(cause);
  }
}

void Explanations::note_triage(const Candidate& candidate, const Cause& cause,
                               const Finding& finding) {
  ++records_[finding.id].triages;
  note_alias(finding, cause);
  // Minimising may end with a failure that looks unlike the first, or that needs repeats.
  const Cause observed = observed_cause(candidate.failure, candidate.program);
  const bool is_recognized = explains(cause, observed) ||
                             (nearly_matches(finding, observed) && finding.program.repeats == 1);
  if (!is_recognized) note_alias(finding, plain_cause(candidate.failure, candidate.program));
}

}  // namespace tensorsan
