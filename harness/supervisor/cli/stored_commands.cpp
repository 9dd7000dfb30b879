// The commands that work on the output folders of earlier runs.
#include <algorithm>

#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/cli/commands.hpp"
#include "supervisor/report/baseline.hpp"
#include "supervisor/report/loader.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

Summary load_all(const std::vector<std::string>& folders) {
  Summary whole = load_summary(folders[0]);
  for (const std::string& folder : std::span(folders).subspan(1))
    merge(whole, load_summary(folder));
  if (folders.size() > 1) whole.soak.reset();
  return whole;
}

std::vector<std::string> folders_of(const Options& options) {
  if (options.operands.empty()) return {options.folder()};
  std::vector<std::string> folders;
  for (const std::string& folder : options.operands) {
    std::error_code missing;
    const auto is_same = [&](const std::string& other) {
      return fs::equivalent(folder, other, missing);
    };
    if (std::ranges::none_of(folders, is_same)) folders.push_back(folder);
  }
  return folders;
}

void copy_corpus(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (!fs::is_directory(from / "corpus") || fs::equivalent(from, to, error)) return;
  fs::copy(from / "corpus", to / "corpus",
           fs::copy_options::recursive | fs::copy_options::skip_existing, error);
  if (error) throw InputError(text("cannot copy {}/corpus: {}", from.string(), error.message()));
}

}  // namespace

Status report_command(const Options& options) {
  const std::vector<std::string> folders = folders_of(options);
  Summary summary = load_all(folders);
  if (!options.baseline.empty()) {
    summary.accepted = reasons_in(options.baseline);
    for (Finding& finding : summary.findings) summary.judge(finding);
  }
  const bool is_in_place = options.out.empty() && folders.size() == 1;
  const fs::path out = is_in_place ? folders[0] : options.folder();
  std::error_code missing;
  const auto is_out = [&](const std::string& folder) {
    return fs::equivalent(folder, out, missing);
  };
  const bool is_source = std::ranges::any_of(folders, is_out);
  if (is_source && folders.size() > 1)
    throw InputError(text("{} is one of the folders to merge; choose another --out", out.string()));
  if (!is_source) {
    if (fs::exists(out / "report.json") && load_summary(out).soak)
      throw InputError(text("{} holds a soak; choose another --out", out.string()));
    // Each soak goes on in its own folder, and this one may be merged into again.
    summary.soak.reset();
    const Store store(out);
    for (const auto* list : {&summary.findings, &summary.unconfirmed}) {
      for (const Finding& finding : *list) store.save(finding);
    }
    for (const std::string& folder : folders) copy_corpus(folder, out);
    store.save(summary);
  }
  render(summary, out);
  for (const Finding& finding : summary.findings) {
    if (finding.is_new())
      terminal::print_finding(finding, replay_line(out / reproducer_name(finding), ""));
  }
  terminal::print_summary(summary, out / "report.html");
  if (summary.has_new_finding()) return Status::found;
  if (summary.steps == 0) throw InputError("nothing was tested");
  return Status::clean;
}

Status accept_command(const Options& options) {
  if (trim(options.reason).empty())
    throw InputError("say why the findings are accepted, with --reason");
  const std::string path = options.baseline.empty() ? kUsualBaseline : options.baseline;
  Baseline baseline = fs::exists(path) ? load_baseline(path) : Baseline();
  size_t added = 0;
  for (const Finding& finding : load_all(folders_of(options)).findings) {
    if (!finding.is_new() || baseline.contains(finding.id)) continue;
    baseline[finding.id] = {finding.failure.title, options.reason,
                            finding.hunted ? "" : to_text(finding.program)};
    terminal::print(text("accepted {}: {}", finding.id, printable(finding.failure.title)));
    ++added;
  }
  save_baseline(path, baseline);
  terminal::print(text("{} finding(s) added; {} holds {}", added, path, baseline.size()));
  return Status::clean;
}

}  // namespace tensorsan
