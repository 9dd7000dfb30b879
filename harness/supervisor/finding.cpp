#include "supervisor/finding.hpp"

#include <algorithm>

#include "program/descriptor.hpp"
#include "support/format.hpp"
#include "support/random.hpp"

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
  Signature signature = finding.failure.signature.essence();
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

bool Summary::has_new_finding() const { return std::ranges::any_of(findings, &Finding::is_new); }

}  // namespace tensorsan
