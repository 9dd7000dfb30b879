#include "supervisor/campaigns/accept.hpp"

#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/stored_results.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {

void accept_findings(const AcceptPlan& plan) {
  if (trim(plan.reason).empty())
    throw InputError("say why the findings are accepted, with --reason");
  const std::string& path = plan.baseline;
  Baseline baseline = std::filesystem::exists(path) ? load_baseline(path) : Baseline();
  size_t added = 0;
  for (const Finding& finding : load_results(plan.folders).findings) {
    if (!finding.is_new() || baseline.contains(finding.id)) continue;
    baseline[finding.id] = {finding.failure.title, plan.reason,
                            finding.hunted ? "" : to_text(finding.program)};
    terminal::print(text("accepted {}: {}", finding.id, printable(finding.failure.title)));
    ++added;
  }
  save_baseline(path, baseline);
  terminal::print(text("{} finding(s) added; {} holds {}", added, path, baseline.size()));
}

}  // namespace tensorsan
