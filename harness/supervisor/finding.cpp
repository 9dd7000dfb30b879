#include "supervisor/finding.hpp"

#include <algorithm>

#include "support/format.hpp"
#include "support/random.hpp"

namespace tensorsan {

void identify(Finding& finding, const std::map<std::string, std::string>& versions) {
  Signature signature = finding.failure.signature.essence();
  const KnownBug* match = nullptr;
  for (const KnownBug& bug : known_bugs()) {
    if (!bug.shows_as(finding.failure.signature)) continue;
    if (match == nullptr || (bug.affects(versions) && !match->affects(versions))) match = &bug;
  }
  // Outside the listed versions it counts as new, but it keeps its id.
  if (match != nullptr) signature = match->signatures.front();
  finding.known = match != nullptr && match->affects(versions) ? match : nullptr;
  finding.id = text("{:010x}", stable_hash(signature.to_text()) >> 24);
}

bool Summary::has_new_finding() const {
  return std::ranges::any_of(findings, [](const Finding& finding) { return !finding.known; });
}

}  // namespace tensorsan
