#include "supervisor/report/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "core/program/printer.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/report/cause_json.hpp"
#include "supervisor/report/formats.hpp"
#include "supervisor/report/json.hpp"

namespace tensorsan {
namespace {

double rounded(double seconds) { return std::round(seconds * 1000) / 1000; }

Json to_json(const Place& place) {
  Json stack = Json::array();
  for (const Frame& frame : place.stack) {
    stack.push_back({{"module", frame.module},
                     {"offset", frame.offset},
                     {"function", frame.function},
                     {"source", frame.source}});
  }
  return {{"what", place.what},
          {"step", place.step < 0 ? Json() : Json(place.step + 1)},
          {"stack", stack}};
}

Json to_json(const KnownBug& bug) {
  Json entry = {{"name", bug.name}, {"title", bug.title}, {"link", bug.link}};
  if (!bug.avoid.empty()) entry["avoid"] = bug.avoid;
  return entry;
}

Json to_json(const Listing& listing) {
  Json lines = Json::array();
  for (const CodeLine& line : listing.lines) {
    lines.push_back({{"text", line.text},
                     {"step", line.step < 0 ? Json() : Json(line.step + 1)},
                     {"fails", line.fails}});
  }
  return {{"language", listing.language}, {"lines", lines}};
}

void add_hunt(Json& entry, const Hunted& hunted) {
  entry["libraries"] = hunted.libraries;
  entry["steps"] = hunted.events.size();
  entry["events"] = hunted.events;
  entry["plain"] = {{"attempts", hunted.plain_attempts}, {"failed", hunted.plain_failures}};
  if (hunted.upstream != nullptr) entry["upstream"] = to_json(*hunted.upstream);
}

Json to_json(const Finding& finding) {
  const Failure& failure = finding.failure;
  std::vector<std::string> libraries = failure.signature.libraries();
  for (std::string runtime : finding.program.runtimes()) {
    if (runtime == "libtorch") runtime = "torch";
    if (runtime != "native" && !contains(libraries, runtime)) libraries.push_back(runtime);
  }
  Json entry = {{"id", finding.id},
                {"kind", kKindNames[int(failure.kind)]},
                {"title", failure.title},
                {"libraries", libraries},
                {"known", finding.known != nullptr || !finding.accepted.empty()},
                {"reproducer", reproducer_name(finding)},
                {"steps", finding.program.steps.size()},
                {"attempts", finding.attempts},
                {"reproduced", finding.reproduced},
                {"found_after_s", rounded(finding.found_after)},
                {"triage_s", rounded(finding.triage_seconds)},
                {"program", finding.index ? Json(*finding.index) : Json()},
                {"minimal", finding.is_minimal},
                {"signature", failure.signature.to_text()},
                {"failed_step", failure.step < 0 ? Json() : Json(failure.step + 1)},
                {"places", Json::array()}};
  add_cause(entry, finding.cause);
  if (finding.resembles != nullptr) entry["looks_like"] = to_json(*finding.resembles);
  if (!finding.accepted.empty()) entry["accepted"] = finding.accepted;
  for (const Place& place : failure.places) entry["places"].push_back(to_json(place));
  if (finding.known != nullptr) entry["upstream"] = to_json(*finding.known);
  if (!finding.listing.lines.empty()) entry["code"] = to_json(finding.listing);
  if (!finding.functions.empty()) {
    entry["function"] = finding.functions[0];
    entry["functions"] = finding.functions;
  }
  if (finding.hunted) add_hunt(entry, *finding.hunted);
  return entry;
}

Json to_json(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) list.push_back(to_json(finding));
  return list;
}

void add_progress(Json& report, const Summary& summary) {
  for (const FuzzRun& run : summary.fuzz_runs) {
    report["legs"].push_back({{"name", run.name},
                              {"kernels", run.kernels},
                              {"programs", run.programs},
                              {"seconds", rounded(run.seconds)},
                              {"corpus", run.corpus}});
  }
  for (const Sample& sample : summary.history) {
    report["history"].push_back({{"seconds", rounded(sample.seconds)},
                                 {"steps", sample.steps},
                                 {"memory", sample.memory},
                                 {"behaviours", sample.behaviours}});
  }
  if (!summary.soak) return;
  report["soak"] = {
      {"shard", summary.soak->shard}, {"rounds", summary.soak->rounds}, {"parts", Json::object()}};
  for (const auto& [name, part] : summary.soak->parts) {
    report["soak"]["parts"][name] = {{"seconds", rounded(part.seconds)},
                                     {"novelty", rounded(part.novelty)}};
  }
}

Json to_json(const Verdict& verdict) {
  Json gaps = Json::array();
  for (const Gap& gap : verdict.gaps) {
    gaps.push_back({{"kind", kGapKindNames[int(gap.kind)]},
                    {"subject", gap.subject},
                    {"reason", gap.reason},
                    {"campaign", gap.campaign}});
  }
  return {{"result", kStatusNames[int(verdict.status)]},
          {"exit_status", int(verdict.status)},
          {"text", verdict.to_text()},
          {"gaps", gaps}};
}

Json to_json(const Summary& summary) {
  Json report = {{"format", kReportFormat},
                 {"verdict", to_json(summary.verdict())},
                 {"seed", summary.seed},
                 {"environment", summary.environment.versions},
                 {"sanitizer", summary.environment.sanitizer},
                 {"skipped", summary.environment.skipped},
                 {"interrupted", summary.interrupted},
                 {"stats",
                  {{"programs", summary.programs},
                   {"steps", summary.steps},
                   {"seconds", rounded(summary.seconds)},
                   {"known_s", rounded(summary.expected_seconds)},
                   {"program_digest", text("{:016x}", summary.digest)},
                   {"workers_lost", summary.workers_lost}}},
                 {"findings", Json::array()},
                 {"robustness", Json::array()},
                 {"unconfirmed", to_json(summary.unconfirmed)},
                 {"notes", Json::array()},
                 {"rules", Json::array()},
                 {"operations", Json::object()}};
  for (const Finding& finding : summary.findings) {
    report[finding.is_robustness() ? "robustness" : "findings"].push_back(to_json(finding));
  }
  for (const auto& [topic, sentence] : summary.notes) {
    report["notes"].push_back({{"library", topic.substr(0, topic.find(':'))},
                               {"topic", topic.substr(topic.find(':') + 1)},
                               {"text", sentence}});
  }
  for (const RuleResult& rule : summary.rules) {
    report["rules"].push_back({{"rule", rule.number},
                               {"summary", rule.summary},
                               {"strength", rule.strength},
                               {"source", rule.source},
                               {"verdict", rule.verdict},
                               {"detail", rule.detail},
                               {"finding", rule.finding.empty() ? Json() : Json(rule.finding)}});
  }
  if (summary.is_replay) report["replay"] = true;
  if (!summary.python.empty()) report["python"] = summary.python;
  if (!summary.julia.empty()) report["julia"] = summary.julia;
  add_progress(report, summary);
  for (const auto& [module, coverage] : summary.calls) report["calls"][module] = coverage.to_json();
  // A large module has thousands, and each insertion by key would search all the earlier ones.
  Json::object_t operations;
  for (const auto& [action, tally] : summary.tallies)
    operations.emplace_back(action, Json{{"worked", tally.worked}, {"refused", tally.refused}});
  report["operations"] = std::move(operations);
  return report;
}

}  // namespace

std::string replay_line(const std::string& path, const std::string& python,
                        const std::string& julia) {
  const char* launcher = std::getenv("TENSORSAN_COMMAND");
  return text("{} replay {}{}{}",
              shell_quote(launcher != nullptr ? launcher : program_invocation_name),
              shell_quote(path), python.empty() ? "" : " --python " + shell_quote(python),
              julia.empty() ? "" : " --julia " + shell_quote(julia));
}

std::string reproducer_name(const Finding& finding) {
  return text("findings/{}.{}", finding.id, finding.hunted ? "hunt" : "tsn");
}

void render(const Summary& summary, const std::filesystem::path& folder) {
  const std::filesystem::path shown = std::filesystem::proximate(folder);
  write_atomically(folder / "junit.xml", junit_of(summary));
  write_atomically(folder / "report.sarif", sarif_of(summary, shown));
  write_atomically(folder / "summary.md", markdown_of(summary, shown));
  write_atomically(folder / "report.html", html_of(summary));
}

std::string reproducer_text(const Finding& finding) {
  if (finding.hunted) return finding.hunted->reproducer;
  const Failure& failure = finding.failure;
  return text("# {}: {}\n# {}\n# failed {} times of {}\n{}", kKindNames[int(failure.kind)],
              printable(failure.title), printable(failure.signature.to_text()), finding.reproduced,
              finding.attempts, to_text(finding.program));
}

Store::Store(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_ / "findings", error);
  // On a full disk the run goes on, so that its findings are at least printed.
  if (error && error.value() != ENOSPC && error.value() != EDQUOT)
    throw InputError(text("cannot create {}: {}", folder_.string(), error.message()));
  lock_ = Descriptor(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FolderInUse(text("another run is writing to {}; choose another --out", folder_.string()));
  }
}

std::filesystem::path Store::save(const Finding& finding) const {
  std::filesystem::path path = folder_ / reproducer_name(finding);
  write_atomically(path, reproducer_text(finding));
  if (!finding.failure.log.empty()) {
    write_atomically(std::filesystem::path(path).replace_extension(".log"), finding.failure.log);
  }
  return path;
}

void Store::remove_report() const { unlink((folder_ / "report.json").c_str()); }

void Store::remove_other_forms() const {
  for (const char* form : {"junit.xml", "report.sarif", "summary.md", "report.html"})
    unlink((folder_ / form).c_str());
}

std::filesystem::path Store::save(const Summary& summary) const {
  std::filesystem::path path = folder_ / "report.json";
  write_atomically(path, json_text(to_json(summary)));
  return path;
}

}  // namespace tensorsan
