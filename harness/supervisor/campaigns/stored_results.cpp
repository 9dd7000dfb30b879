#include "supervisor/campaigns/stored_results.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/campaigns/recorder.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> distinct(const std::vector<std::string>& named) {
  std::vector<std::string> folders;
  for (const std::string& folder : named) {
    std::error_code missing;
    const auto is_same = [&](const std::string& other) {
      return fs::equivalent(folder, other, missing);
    };
    if (std::ranges::none_of(folders, is_same)) folders.push_back(folder);
  }
  return folders;
}

}  // namespace

void copy_corpus(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (!fs::is_directory(from / "corpus") || fs::equivalent(from, to, error)) return;
  fs::copy(from / "corpus", to / "corpus",
           fs::copy_options::recursive | fs::copy_options::skip_existing, error);
  if (error) throw InputError(text("cannot copy {}/corpus: {}", from.string(), error.message()));
}

Summary load_results(const std::vector<std::string>& folders) {
  const std::vector<std::string> each = distinct(folders);
  Summary whole = load_summary(each[0]);
  for (const std::string& folder : std::span(each).subspan(1)) merge(whole, load_summary(folder));
  if (each.size() > 1) whole.soak.reset();
  return whole;
}

Status merge_reports(const ReportPlan& plan) {
  const std::vector<std::string> folders = distinct(plan.folders);
  Summary summary = load_results(folders);
  const Status stored_status = summary.verdict().status;
  if (!plan.baseline.empty()) {
    summary.baseline = load_baseline(plan.baseline);
    for (Finding& finding : summary.findings) summary.judge(finding);
  }
  const bool is_in_place = plan.out.empty() && folders.size() == 1;
  const fs::path out = is_in_place ? folders[0] : plan.out.empty() ? kUsualFolder : plan.out;
  std::error_code missing;
  const auto is_out = [&](const std::string& folder) {
    return fs::equivalent(folder, out, missing);
  };
  const bool is_source = std::ranges::any_of(folders, is_out);
  if (is_source && folders.size() > 1)
    throw InputError(text("{} is one of the folders to merge; choose another --out", out.string()));
  if (!is_source) {
    if (fs::exists(out / "report.json") && load_summary(out).soak)
      throw FolderInUse(text("{} holds a soak; choose another --out", out.string()));
    // Each soak goes on in its own folder, and this one may be merged into again.
    summary.soak.reset();
    const Store store(out);
    for (const auto* list : {&summary.findings, &summary.unconfirmed}) {
      for (const Finding& finding : *list) store.save(finding);
    }
    for (const std::string& folder : folders) copy_corpus(folder, out);
    store.save(summary);
  } else if (summary.verdict().status != stored_status) {
    Store(out).save(summary);  // The baseline has changed the verdict, which all forms must share.
  }
  render(summary, out);
  for (const Finding& finding : summary.findings) {
    if (finding.is_new())
      terminal::print_finding(
          finding, replay_line(out / reproducer_name(finding), finding.hunted ? "" : summary.python,
                               summary.julia));
  }
  terminal::print_summary(summary, out / "report.html");
  print_verdict(summary.verdict());
  return summary.verdict().status;
}

}  // namespace tensorsan
