#include "supervisor/findings/finding.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "supervisor/findings/first_ids.hpp"

namespace tensorsan {

const KnownBug* match_known_bug(const Signature& signature,
                                const std::map<std::string, std::string>& versions) {
  const KnownBug* match = nullptr;
  for (const KnownBug& bug : known_bugs()) {
    if (!bug.shows_as(signature)) continue;
    if (match == nullptr || (bug.affects(versions) && !match->affects(versions))) match = &bug;
  }
  return match;
}

std::string finding_id(std::string_view cause) { return text("{:010x}", stable_hash(cause) >> 24); }

void identify(Finding& finding, const std::map<std::string, std::string>& versions) {
  Signature signature = with_leading_trait(finding.failure.signature);
  const KnownBug* match = match_known_bug(finding.failure.signature, versions);
  // Outside the listed versions it counts as new, but it keeps its id.
  if (match != nullptr) signature = match->signatures.front();
  finding.known = match != nullptr && match->affects(versions) ? match : nullptr;
  finding.id = finding_id(signature.to_text());
}

bool Finding::is_robustness() const {
  return std::ranges::any_of(failure.signature.traits, [](const std::string& trait) {
    return trait.starts_with(kInvalidPrefix);
  });
}

std::string_view Finding::standing() const {
  if (reproduced == 0) return "UNCONFIRMED";
  if (is_robustness()) return "ROBUSTNESS";
  return known != nullptr ? "KNOWN" : accepted.empty() ? "NEW" : "ACCEPTED";
}

}  // namespace tensorsan
