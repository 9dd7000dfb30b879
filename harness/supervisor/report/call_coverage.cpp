#include "supervisor/report/call_coverage.hpp"

#include <algorithm>
#include <span>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

using enum CallCoverage::Reach;

struct ReachName {
  CallCoverage::Reach reach;
  const char* key;
  std::string_view phrase;
};

constexpr ReachName kReachNames[] = {
    {varied, "varied", "varied"},
    {refused, "refused", "refused every replay"},
    {not_replayed, "not_replayed",
     "not replayed, for lack of time or because their recordings do not load"},
    {unrecorded, "unrecorded", "called with arguments that cannot be stored"},
    {never_reached, "never_reached", "never reached with an array by an example"}};

}  // namespace

void CallCoverage::add(const CallCoverage& other) {
  for (const auto& [name, reach] : other.functions)
    functions[name] = std::max(functions[name], reach);
}

std::vector<std::string> CallCoverage::with(Reach reach) const {
  std::vector<std::string> names;
  for (const auto& [name, its_reach] : functions) {
    if (its_reach == reach) names.push_back(name);
  }
  return names;
}

std::string CallCoverage::to_text(const std::string& module) const {
  std::string lines = text("{}: {} functions seen", printable(module),
                           functions.size() - with(never_reached).size());
  for (const ReachName& row : kReachNames) {
    if (const auto names = with(row.reach); !names.empty())
      lines += text("\n  {} {}: {}", names.size(), row.phrase, some_of(names));
  }
  return lines;
}

Json CallCoverage::to_json() const {
  Json stored = {{"seen", functions.size() - with(never_reached).size()}};
  for (const ReachName& row : kReachNames) stored[row.key] = with(row.reach);
  return stored;
}

CallCoverage CallCoverage::from_json(const Json& stored) {
  CallCoverage coverage;
  for (const ReachName& row : kReachNames) {
    for (const Json& name : stored.at(row.key))
      coverage.functions[name.get<std::string>()] = row.reach;
  }
  return coverage;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kNamesShown = 6;
  const size_t shown = std::min(names.size(), kNamesShown);
  return printable(join(std::span(names).first(shown), ", "), 600) +
         (shown < names.size() ? text(" and {} more", names.size() - shown) : "");
}

}  // namespace tensorsan
