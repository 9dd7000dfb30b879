#include "supervisor/findings/finding.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/support/format.hpp"
#include "core/support/random.hpp"
#include "core/support/strings.hpp"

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

std::string_view Finding::standing() const {
  if (reproduced == 0) return "UNCONFIRMED";
  if (is_robustness()) return "ROBUSTNESS";
  return known != nullptr ? "KNOWN" : accepted.empty() ? "NEW" : "ACCEPTED";
}

void Summary::judge(Finding& finding) const {
  const auto found = accepted.find(finding.id);
  finding.accepted = found == accepted.end() ? "" : found->second;
}

void Summary::add_environment(const Hello& hello) {
  for (const auto& [name, version] : hello.versions) environment.versions[name] = version;
  environment.skipped.insert(hello.skipped.begin(), hello.skipped.end());
  std::string& used = environment.sanitizer;
  for (const std::string_view name : words_of(hello.sanitizer)) {
    if (!contains(words_of(used), name)) used.append(used.empty() ? "" : " ").append(name);
  }
}

void Summary::add_tallies(const std::map<std::string, Tally>& more) {
  for (const auto& [action, tally] : more) {
    Tally& sum = tallies[action];
    sum.worked += tally.worked;
    sum.refused += tally.refused;
  }
}

bool Summary::has_finding(const std::string& id) const {
  return std::ranges::count(findings, id, &Finding::id) > 0;
}

bool Summary::has_new_finding() const { return std::ranges::any_of(findings, &Finding::is_new); }

}  // namespace tensorsan
