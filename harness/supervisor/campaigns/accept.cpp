#include "supervisor/campaigns/accept.hpp"

#include <algorithm>
#include <iterator>

#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/stored_results.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {

namespace {

// A mistyped id must not pass for an accepted one.
void require_acceptable(const Summary& results, const std::string& id) {
  if (results.has_finding(id)) return;
  std::vector<std::string> new_ids;
  for (const Finding& finding : results.findings) {
    if (finding.is_new()) new_ids.push_back(finding.id);
  }
  throw InputError(
      text("the results have no confirmed finding `{}`; {}", printable(id, 40),
           new_ids.empty() ? "none is new" : "the new ones are " + join(new_ids, ", ")));
}

// Merging keeps one id for each bug, so findings that are named are taken from their own folders.
Summary results_for(const AcceptPlan& plan) {
  if (plan.ids.empty()) return load_results(plan.folders);
  Summary results;
  for (const std::string& folder : plan.folders) {
    std::ranges::move(load_results({folder}).findings, std::back_inserter(results.findings));
  }
  for (const std::string& id : plan.ids) require_acceptable(results, id);
  std::erase_if(results.findings,
                [&](const Finding& finding) { return !contains(plan.ids, finding.id); });
  return results;
}

}  // namespace

void accept_findings(const AcceptPlan& plan) {
  // Naming one finding is a decision in itself. Accepting all of them at once needs a reason.
  const bool has_reason = !trim(plan.reason).empty();
  if (!has_reason && plan.ids.empty())
    throw InputError("say why the findings are accepted, with --reason");
  const std::string& path = plan.baseline;
  Baseline baseline = std::filesystem::exists(path) ? load_baseline(path) : Baseline();
  size_t added = 0;
  for (const Finding& finding : results_for(plan).findings) {
    if (!finding.is_new() || baseline.contains(finding.id)) {
      if (!plan.ids.empty()) terminal::print(text("{} does not fail a run as it is", finding.id));
      continue;
    }
    baseline[finding.id] = {finding.failure.title, has_reason ? plan.reason : "accepted by its id",
                            finding.hunted ? "" : to_text(finding.program), finding.cause};
    terminal::print(text("accepted {}: {}", finding.id, printable(finding.failure.title)));
    ++added;
  }
  save_baseline(path, baseline);
  terminal::print(text("{} finding(s) added; {} holds {}", added, path, baseline.size()));
}

}  // namespace tensorsan
