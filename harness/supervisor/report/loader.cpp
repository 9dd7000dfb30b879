#include "supervisor/report/loader.hpp"

#include <algorithm>

#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/report/cause_json.hpp"
#include "supervisor/report/json.hpp"
#include "supervisor/report/store.hpp"

namespace tensorsan {
namespace {

namespace fs = std::filesystem;

// Empty if the field is missing, as in a report from before it was added.
Json list_in(const Json& object, const char* key) { return object.value(key, Json::array()); }

int step_in(const Json& object, const char* key) {
  const Json step = object.value(key, Json());
  return step.is_null() ? -1 : step.get<int>() - 1;
}

// A known bug that this release does not list is kept as the report describes it.
const KnownBug* upstream_in(const Json& entry, const char* key = "upstream") {
  static std::map<std::string, KnownBug> reported;
  if (!entry.contains(key)) return nullptr;
  const Json& bug = entry[key];
  const auto listed =
      std::ranges::find(known_bugs(), bug.at("name").get<std::string>(), &KnownBug::name);
  if (listed != known_bugs().end()) return &*listed;
  const KnownBug unlisted = {bug.at("name"), bug.at("title"), {}, {}, {}, bug.at("link"), {}};
  return &reported.emplace(unlisted.name, unlisted).first->second;
}

Failure failure_in(const Json& entry) {
  const auto kind = find_name<Kind>(kKindNames, entry.at("kind").get<std::string>());
  if (!kind) throw InputError("a finding is of an unknown kind");
  Failure failure = {*kind, Signature::from_text(entry.at("signature").get<std::string>()),
                     entry.at("title"), step_in(entry, "failed_step")};
  for (const Json& stored : list_in(entry, "places")) {
    Place& place = failure.places.emplace_back(
        Place{stored.at("what").get<std::string>(), step_in(stored, "step")});
    for (const Json& frame : stored.at("stack")) {
      place.stack.push_back(
          {frame.at("module"), frame.at("offset"), frame.at("function"), frame.at("source")});
    }
  }
  return failure;
}

Listing listing_in(const Json& code) {
  Listing listing = {code.at("language"), {}};
  for (const Json& line : code.at("lines")) {
    listing.lines.push_back({line.at("text"), step_in(line, "step"), line.at("fails")});
  }
  return listing;
}

Finding finding_in(const Json& entry, const fs::path& folder) {
  Finding finding = {entry.at("id"), failure_in(entry), {}};
  // The id becomes part of a path, so it must hold nothing but hexadecimal digits.
  if (!parse_number<uint64_t>(finding.id, 16))
    throw InputError(text("`{}` is no finding's id", printable(finding.id, 40)));
  const fs::path stem = folder / "findings" / finding.id;
  if (entry.contains("events")) {
    finding.hunted = {read_file(stem.string() + ".hunt", size_t{1} << 26),
                      entry.at("events"),
                      entry.at("libraries"),
                      upstream_in(entry),
                      entry.at("plain").at("attempts"),
                      entry.at("plain").at("failed")};
  } else {
    finding.program = load_program(stem.string() + ".tsn");
    finding.known = upstream_in(entry);
  }
  finding.failure.log = read_file_or_nothing(stem.string() + ".log");
  if (entry.contains("code")) finding.listing = listing_in(entry["code"]);
  finding.attempts = entry.at("attempts");
  finding.reproduced = entry.at("reproduced");
  finding.found_after = entry.at("found_after_s");
  finding.triage_seconds = entry.value("triage_s", 0.0);
  if (!entry.value("program", Json()).is_null()) finding.index = entry["program"].get<uint64_t>();
  finding.is_minimal = entry.value("minimal", false);
  finding.cause = cause_in(entry);
  finding.resembles = upstream_in(entry, "looks_like");
  finding.accepted = entry.value("accepted", "");
  finding.functions = entry.value("functions", std::vector<std::string>());
  return finding;
}

void load_progress(const Json& report, Summary& summary) {
  for (const Json& run : list_in(report, "legs")) {
    summary.fuzz_runs.push_back({run.at("name"), run.at("kernels"), run.at("programs"),
                                 run.at("seconds"), run.at("corpus")});
  }
  for (const Json& sample : list_in(report, "history")) {
    summary.history.push_back(
        {sample.at("seconds"), sample.at("steps"), sample.at("memory"), sample.at("behaviours")});
  }
  if (!report.contains("soak")) return;
  const Json& soak = report["soak"];
  summary.soak = {soak.at("shard"), soak.at("rounds"), {}};
  for (const auto& part : soak.at("parts").items()) {
    summary.soak->parts[part.key()] = {part.value().at("seconds"), part.value().at("novelty")};
  }
}

void load_verdict(const Json& report, Summary& summary) {
  summary.is_replay = report.value("replay", false);
  if (!report.contains("verdict")) {
    // Before reports had a verdict, this was the only gap.
    if (summary.steps == 0) summary.add_gap({Gap::Kind::not_exercised, "", "nothing was tested"});
    return;
  }
  for (const Json& gap : report["verdict"].at("gaps")) {
    // A later release may know more kinds, and each is a gap all the same.
    const auto kind = find_name<Gap::Kind>(kGapKindNames, gap.at("kind").get<std::string>());
    summary.gaps.push_back({kind.value_or(Gap::Kind::not_exercised), gap.at("subject"),
                            gap.at("reason"), gap.value("campaign", "")});
  }
}

Summary summary_in(const Json& report, const fs::path& folder) {
  Summary summary;
  const Json& stats = report.at("stats");
  summary.seed = report.at("seed");
  summary.environment.versions = report.at("environment");
  summary.environment.sanitizer = report.at("sanitizer");
  summary.environment.skipped = report.at("skipped");
  summary.interrupted = report.at("interrupted");
  summary.programs = stats.at("programs");
  summary.steps = stats.at("steps");
  summary.seconds = stats.at("seconds");
  summary.expected_seconds = stats.value("known_s", 0.0);
  summary.workers_lost = stats.at("workers_lost");
  summary.digest =
      parse_number<uint64_t>(stats.at("program_digest").get<std::string>(), 16).value_or(0);
  for (const Json& entry : report.at("findings"))
    summary.findings.push_back(finding_in(entry, folder));
  // Only --strict lists one that needs invalid input among the findings.
  for (Finding& finding : summary.findings) finding.is_strict = finding.is_robustness();
  for (const Json& entry : list_in(report, "robustness"))
    summary.findings.push_back(finding_in(entry, folder));
  for (const Json& entry : list_in(report, "unconfirmed"))
    summary.unconfirmed.push_back(finding_in(entry, folder));
  for (const Json& note : list_in(report, "notes")) {
    const std::string sentence = note.at("text");
    summary.notes[text("{}:{}", note.at("library").get<std::string>(),
                       note.value("topic", sentence))] = sentence;
  }
  for (const Json& rule : list_in(report, "rules")) {
    summary.rules.push_back({rule.at("rule"), rule.at("summary"), rule.at("verdict"),
                             rule.at("detail"), rule.at("finding").is_null() ? "" : rule["finding"],
                             rule.value("strength", ""), rule.value("source", "")});
  }
  for (const auto& action : report.at("operations").items()) {
    summary.tallies[action.key()] = {action.value().at("worked"), action.value().at("refused")};
  }
  summary.python = report.value("python", "");
  summary.julia = report.value("julia", "");
  load_progress(report, summary);
  const Json calls = report.value("calls", Json::object());
  for (const auto& item : calls.items())
    summary.calls[item.key()] = CallCoverage::from_json(item.value());
  load_verdict(report, summary);
  return summary;
}

// Shards run side by side, so their counts add up at each moment.
std::vector<Sample> added(const std::vector<Sample>& one, const std::vector<Sample>& other) {
  if (one.empty() || other.empty()) return one.empty() ? other : one;
  const bool is_longer = one.back().seconds >= other.back().seconds;
  std::vector<Sample> sum = is_longer ? one : other;
  const std::vector<Sample>& shorter = is_longer ? other : one;
  for (Sample& sample : sum) {
    const auto later = std::ranges::upper_bound(shorter, sample.seconds, {}, &Sample::seconds);
    if (later == shorter.begin()) continue;
    const Sample& before = later[-1];
    const double part = later == shorter.end()
                            ? 0
                            : (sample.seconds - before.seconds) / (later->seconds - before.seconds);
    sample.steps +=
        before.steps + (part > 0 ? uint64_t(part * double(later->steps - before.steps)) : 0);
    sample.memory = std::max(sample.memory, before.memory);
    sample.behaviours = std::max(sample.behaviours, before.behaviours);
  }
  return sum;
}

}  // namespace

Summary load_summary(const fs::path& folder) {
  const fs::path path = folder / "report.json";
  const Json report = load_versioned_json(path, kReportFormat);
  try {
    return summary_in(report, folder);
  } catch (const std::exception& error) {
    throw InputError(text("{} is damaged: {}", path.string(), printable(error.what())));
  }
}

void merge(Summary& whole, const Summary& part) {
  whole.add_environment(part.environment);
  for (const auto list : {&Summary::findings, &Summary::unconfirmed}) {
    for (const Finding& finding : part.*list) {
      // A finding that fails a run is merged into an accepted one only if it is that very one.
      const auto same = std::ranges::find_if(whole.*list, [&](const Finding& other) {
        return other.id == finding.id ||
               (other.is_new() == finding.is_new() &&
                (is_same_bug(other, finding) || is_same_bug(finding, other)));
      });
      if (same == (whole.*list).end()) {
        (whole.*list).push_back(finding);
      } else if (same->id != finding.id) {
        if (!is_same_bug(*same, finding)) *same = finding;
      } else if (finding.is_new() != same->is_new()
                     ? finding.is_new()
                     : finding.program.steps.size() < same->program.steps.size()) {
        *same = finding;
      }
    }
  }
  std::erase_if(whole.unconfirmed,
                [&](const Finding& finding) { return whole.has_finding(finding.id); });
  whole.rules.insert(whole.rules.end(), part.rules.begin(), part.rules.end());
  whole.fuzz_runs.insert(whole.fuzz_runs.end(), part.fuzz_runs.begin(), part.fuzz_runs.end());
  whole.notes.insert(part.notes.begin(), part.notes.end());
  whole.add_tallies(part.tallies);
  for (const auto& [module, coverage] : part.calls) whole.calls[module].add(coverage);
  whole.history = added(whole.history, part.history);
  whole.programs += part.programs;
  whole.steps += part.steps;
  whole.digest += part.digest;
  whole.workers_lost += part.workers_lost;
  whole.seconds += part.seconds;
  whole.expected_seconds += part.expected_seconds;
  whole.is_replay = whole.is_replay && part.is_replay;
  for (const Gap& gap : part.gaps) whole.add_gap(gap);
  whole.interrupted = whole.interrupted || part.interrupted;
}

}  // namespace tensorsan
