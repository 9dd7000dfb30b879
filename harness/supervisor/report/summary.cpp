#include "supervisor/report/summary.hpp"

#include <algorithm>

#include "core/support/strings.hpp"

namespace tensorsan {

bool Summary::add_gap(Gap gap) {
  if (contains(gaps, gap)) return false;
  gaps.push_back(std::move(gap));
  return true;
}

bool Summary::has_gap(Gap::Kind kind) const {
  return std::ranges::count(gaps, kind, &Gap::kind) > 0;
}

void Summary::remove_gaps(Gap::Kind kind) {
  std::erase_if(gaps, [&](const Gap& gap) { return gap.kind == kind; });
}

bool Summary::fails_on(const Finding& finding) const {
  return is_replay ? finding.reproduced > 0 : finding.is_new();
}

Verdict Summary::verdict() const {
  const auto fails = [&](const Finding& finding) { return fails_on(finding); };
  return {size_t(std::ranges::count_if(findings, fails)), gaps};
}

void Summary::judge(Finding& finding, ForkServer* server) const {
  finding.is_strict = finding.is_strict || is_strict;
  apply_baseline(baseline, finding, server);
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
