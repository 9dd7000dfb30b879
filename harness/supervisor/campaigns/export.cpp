#include "supervisor/campaigns/export.hpp"

#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "supervisor/export/exporter.hpp"
#include "supervisor/findings/triage.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

// Each run of a script imports its libraries anew, which takes seconds.
constexpr int kScriptAttempts = 3;

// The suffix keeps a script from hiding the module that it imports, or replacing an adapter.
fs::path stem_for(const fs::path& file, const std::string& out) {
  const fs::path folder = out.empty() ? file.parent_path() : fs::path(out);
  std::error_code error;
  if (!out.empty()) fs::create_directories(folder, error);
  if (error) throw InputError(text("cannot create {}: {}", out, error.message()));
  return folder / (file.stem().string() + "_repro");
}

}  // namespace

void export_program(const ReplayPlan& plan) {
  const std::string& file = plan.file;
  const Program program = load_program(file);
  const auto server = start_for(program, plan);
  const Finding finding = measure(*server, program, plan.attempts.value_or(kAttempts));
  if (is_interrupted()) throw InputError("interrupted");
  if (finding.reproduced == 0) {
    throw InputError(text("{} does not fail here, so there is nothing to export", file));
  }
  const fs::path stem = stem_for(plan.known_bug.empty() ? file : plan.known_bug, plan.out);
  terminal::print_finding(finding, {});
  const exporting::Export done =
      exporting::export_script(*server, finding, stem, plan.attempts.value_or(kScriptAttempts));
  const std::string report = stem.string() + ".md";
  write_atomically(report, exporting::bug_report(finding, server->hello, done));
  terminal::print("\n" + exporting::verdict(done));
  if (done.script) terminal::print("script: " + done.path.string());
  terminal::print("report: " + report);
}

}  // namespace tensorsan
