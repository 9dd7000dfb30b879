#include "supervisor/findings/finding.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/support/strings.hpp"
#include "supervisor/findings/call_cause.hpp"
#include "supervisor/findings/call_groups.hpp"
#include "supervisor/findings/first_ids.hpp"

namespace tensorsan {

void blame_creator(Finding& finding, const Hello& environment) {
  Signature& signature = finding.failure.signature;
  if (!signature.is_drift() || !signature.sites.empty()) return;
  for (const RuntimeInfo& runtime : environment.runtimes) {
    if (!runtime.library.empty() && contains(finding.program.runtimes(), runtime.name))
      signature.sites.insert(runtime.library + ":create");
  }
}

void identify(Finding& finding, const Hello& environment) {
  blame_creator(finding, environment);
  // An entry may also rest on what minimising cannot show to be needed, such as a side of length 1.
  Cause facts = finding.cause;
  for (const std::string& fact : observed_cause(finding.failure, finding.program).conditions) {
    if (!finding.failure.signature.traits.contains(fact)) facts.conditions.insert(fact);
  }
  const KnownBug* match = match_known_bug({finding.failure.signature, facts, environment.kernels},
                                          environment.versions);
  const bool is_listed = match != nullptr && match->affects(environment.versions);
  finding.known = is_listed ? match : nullptr;
  // In other versions it counts as new, but it keeps its id.
  finding.resembles = is_listed ? nullptr : match;
  finding.id = match != nullptr ? match->id : finding.cause.id();
}

bool is_same_bug(const Finding& earlier, const Finding& later) {
  if (earlier.id == later.id) return true;
  // A listed bug explains what its entry says, and no more.
  if (earlier.known != nullptr || later.known != nullptr) return false;
  if (calls::is_group(earlier.cause)) return calls::covers(earlier.cause, later);
  if (!earlier.functions.empty() || !later.functions.empty()) {
    return !later.functions.empty() &&
           calls::is_explained_by(earlier, later.cause, later.functions[0]);
  }
  if (earlier.cause.symptom.empty()) return had_first_id(later, earlier.id, earlier.program);
  return explains(earlier.cause, later.cause);
}

bool Finding::is_robustness() const {
  return !is_strict && std::ranges::any_of(failure.signature.traits, [](const std::string& trait) {
    return trait.starts_with(kInvalidPrefix);
  });
}

std::string_view Finding::standing() const {
  if (reproduced == 0) return "UNCONFIRMED";
  if (is_robustness()) return "ROBUSTNESS";
  return known != nullptr ? "KNOWN" : accepted.empty() ? "NEW" : "ACCEPTED";
}

}  // namespace tensorsan
