#include "supervisor/report/terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "core/program/printer.hpp"
#include "core/support/files.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/symbols.hpp"

namespace tensorsan::terminal {
namespace {

constexpr size_t kFramesShown = 2;
constexpr int kRed = 31;
constexpr int kYellow = 33;
bool has_progress_line = false;

bool is_capable(int descriptor) {
  const char* type = std::getenv("TERM");
  return isatty(descriptor) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

std::string coloured(int colour, const std::string& words) {
  const char* refused = std::getenv("NO_COLOR");
  if (!is_capable(STDOUT_FILENO) || (refused != nullptr && *refused != '\0')) return words;
  return text("\x1b[1;{}m{}\x1b[0m", colour, words);
}

void clear_progress() {
  if (std::exchange(has_progress_line, false)) write_all(STDERR_FILENO, "\r\x1b[K");
}

std::string short_name(const Frame& frame) {
  const std::string module = std::filesystem::path(frame.module).filename();
  if (frame.function.empty()) return text("{}+0x{:x}", printable(module), frame.offset);
  std::string function = frame.function;
  for (size_t at = 0; (at = function.find("(anonymous namespace)::")) != std::string::npos;) {
    function.erase(at, std::string_view("(anonymous namespace)::").size());
  }
  const std::string where =
      frame.source.empty() ? module : std::filesystem::path(frame.source).filename().string();
  return text("{} ({})", printable(function.substr(0, function.find_first_of("(<", 1)), 70),
              printable(where));
}

// The user's own lines, if the place has any; the innermost one is quoted.
std::string script_lines(const Place& place) {
  constexpr size_t kLinesShown = 3;
  std::vector<std::string> lines;
  for (const Frame& frame : place.stack) {
    if (!is_script_line(frame) || lines.size() == kLinesShown) break;
    const std::string code = lines.empty() ? source_text(frame) : "";
    lines.push_back(text("{}, in {}{}", printable(frame.source), printable(frame.function, 70),
                         code.empty() ? "" : "\n        " + printable(code, 120)));
  }
  return join(lines, "\n      from ");
}

std::string describe(const KnownBug& bug) {
  return text("  upstream: {} ({})\n  listed as {}\n", bug.title,
              bug.link.empty() ? "no report found" : bug.link, bug.name);
}

// The finding's source code, or its steps if it has none. Each step's number stands beside its
// first line, since the places below the listing refer to it.
std::string listing_text(const Finding& finding) {
  constexpr size_t kLongestLine = 200;
  std::vector<CodeLine> lines = finding.listing.lines;
  for (int step = 0; finding.listing.lines.empty() && step < std::ssize(finding.program.steps);
       ++step) {
    lines.push_back({to_text(finding.program.steps[step]), step, step == finding.failure.step});
  }
  const size_t limit = finding.listing.lines.empty() ? kMaxLineBytes : kLongestLine;
  std::string listing;
  int previous = -1;
  for (const CodeLine& line : lines) {
    const bool starts_step = std::exchange(previous, line.step) != line.step && line.step >= 0;
    listing += text("  {} {:>2}  {}\n", line.fails ? '>' : ' ',
                    starts_step ? std::to_string(line.step + 1) : "", printable(line.text, limit));
  }
  return listing;
}

std::string places_text(const Failure& failure) {
  std::string lines;
  for (const Place& place : failure.places) {
    lines += "  " + place.what + (place.step < 0 ? "" : text(" at step {}", place.step + 1));
    if (const std::string script = script_lines(place); !script.empty()) {
      lines += " at " + script + "\n";
      const auto native = std::ranges::find_if_not(place.stack, is_script_line);
      if (native != place.stack.end())
        lines += "      in native code: " + short_name(*native) + "\n";
      continue;
    }
    std::vector<std::string> frames;
    for (const Frame& frame : place.stack) {
      // Frames of the standard library and other templates say little about who called.
      const bool generic =
          frame.function.starts_with("std::") || frame.function.starts_with("void std::");
      if (frames.size() < kFramesShown && !generic) frames.push_back(short_name(frame));
    }
    lines += frames.empty() ? "\n" : ", in " + join(frames, "\n      from ") + "\n";
  }
  return lines;
}

std::string stress_of(const Hunted& hunted, bool is_minimal) {
  constexpr size_t kEventsShown = 5;
  const size_t count = hunted.events.size();
  if (count == 0) return "  needs no injected event\n";
  std::string lines = text("  {} {} injected event{}\n", is_minimal ? "needs" : "came after", count,
                           count == 1 ? "" : "s");
  if (count > kEventsShown) lines += "      ...\n";
  for (const std::string& event : std::span(hunted.events).last(std::min(count, kEventsShown))) {
    lines += text("      {}\n", printable(event));
  }
  return lines;
}

void print_notes(const Summary& summary) {
  print("");
  for (const auto& [topic, sentence] : summary.notes) {
    print(text("note: {} {}", topic.substr(0, topic.find(':')), printable(sentence)));
  }
}

// Each protocol has a hundred numbers.
std::string_view protocol_of(const RuleResult& rule) {
  constexpr std::array<std::string_view, 4> kNames = {"DLPack", "the buffer protocol", "Arrow",
                                                      "the array interface"};
  return kNames[std::min(size_t(rule.number) / 100, kNames.size() - 1)];
}

std::string rule_text(const RuleResult& rule) {
  const std::string verdict = text("{:<4}", rule.verdict);
  if (rule.verdict == "blocked")
    return text("{:>4}  {}: {}", rule.number, printable(rule.detail), rule.summary);
  std::string line = text("{:>4}  {}  {}", rule.number,
                          rule.verdict == "fail" ? coloured(kRed, verdict) : verdict, rule.summary);
  if (!rule.detail.empty()) line += " - " + printable(rule.detail, 160);
  if (!rule.finding.empty()) line += text(" [{}]", rule.finding);
  if ((rule.verdict == "fail" || rule.verdict == "note") && !rule.source.empty())
    line += text(" ({}; {})", rule.strength, rule.source);
  return line;
}

bool mentions_native(const Finding& finding) {
  return finding.failure.title.find("native tensor") != std::string::npos ||
         (finding.listing.lines.empty() && contains(finding.program.runtimes(), "native"));
}

size_t count_of(const Summary& summary, std::string_view standing) {
  return std::ranges::count(summary.findings, standing, &Finding::standing);
}

}  // namespace

void print(const std::string& lines) {
  clear_progress();
  write_all(STDOUT_FILENO, lines + "\n");
}

void print_status(const std::string& status) {
  clear_progress();
  write_all(STDERR_FILENO, "tensorsan: " + status + "\n");
}

std::string counts_text(const Summary& summary) {
  const size_t accepted = count_of(summary, "ACCEPTED");
  return text("{} new, {} known, {}{} unconfirmed", count_of(summary, "NEW"),
              count_of(summary, "KNOWN"), accepted > 0 ? text("{} accepted, ", accepted) : "",
              summary.unconfirmed.size());
}

std::string environment_text(const Hello& environment) {
  std::vector<std::string> parts;
  parts.reserve(environment.versions.size());
  for (const auto& [name, version] : environment.versions)
    parts.push_back(name + " " + printable(version));
  if (!environment.kernels.empty()) parts.push_back(printable(environment.kernels) + " kernels");
  return text("{}; sanitizer: {}", join(parts, ", "), printable(environment.sanitizer));
}

void print_environment(const Hello& environment) {
  print(environment_text(environment));
  for (const auto& [name, reason] : environment.skipped) {
    print(text("skipped {}: {}", name, printable(reason)));
  }
}

void show_progress(const Summary& summary) {
  if (!is_capable(STDERR_FILENO)) return;
  has_progress_line = true;
  write_all(STDERR_FILENO, text("\r\x1b[K{:.0f} s  {} programs  {} steps  {}", summary.seconds,
                                summary.programs, summary.steps, counts_text(summary)));
}

void print_heartbeat(const std::string& line) {
  if (!is_capable(STDERR_FILENO)) write_all(STDERR_FILENO, line);
}

void print_rules(const std::vector<RuleResult>& rules) {
  print("");
  std::map<std::string, std::vector<std::string>> blocked;
  std::vector<std::string_view> protocols;
  for (const RuleResult& rule : rules) {
    if (rule.verdict == "fail") print(rule_text(rule));
    if (rule.verdict == "blocked") blocked[rule.finding].push_back(std::to_string(rule.number));
    if (!contains(protocols, protocol_of(rule))) protocols.push_back(protocol_of(rule));
  }
  for (const auto& [finding, numbers] : blocked) {
    print(text("      blocked by {}: rule{} {}", printable(finding), numbers.size() == 1 ? "" : "s",
               join(numbers, ", ")));
  }
  std::vector<std::string> counts;
  const auto unrun = std::ranges::count_if(
      rules, [](const RuleResult& rule) { return rule.detail.starts_with("not run"); });
  for (const std::string_view verdict : {"pass", "fail", "blocked", "note", "n/a"}) {
    const auto count = std::ranges::count(rules, verdict, &RuleResult::verdict);
    counts.push_back(text("{} {}", verdict == "n/a" ? count - unrun : count, verdict));
  }
  if (unrun > 0) counts.push_back(text("{} not run", unrun));
  print(text("Rules of {}: {}. `check --rules` shows each.", join(protocols, ", "),
             join(counts, ", ")));
}

void print_rule_table(const std::vector<RuleResult>& rules) {
  std::string_view protocol;
  for (const RuleResult& rule : rules) {
    if (std::exchange(protocol, protocol_of(rule)) != protocol_of(rule))
      print(text("\nrule  result of {}", protocol));
    print(rule_text(rule));
  }
}

std::string finding_text(const Finding& finding) {
  const Failure& failure = finding.failure;
  const auto libraries = finding.hunted ? finding.hunted->libraries : failure.signature.libraries();
  std::string lines =
      text("{} {}{} [{}]\n  {}\n", finding.standing(), kKindNames[int(failure.kind)],
           libraries.empty() ? "" : " in " + join(libraries, ", "), finding.id,
           printable(failure.title));
  lines += listing_text(finding);
  if (mentions_native(finding))
    lines += "  `native` is tensorsan's own producer and consumer, which keeps to every rule\n";
  if (const int repeats = finding.program.repeats; repeats > 1) {
    lines += text("  only when repeated in one process, up to {} times\n", repeats);
  }
  lines += places_text(failure);
  if (!finding.cause.symptom.empty())
    lines += text("  cause: {}\n", printable(finding.cause.to_text()));
  if (finding.functions.size() > 1) {
    lines +=
        text("  also in {}\n", printable(join(std::span(finding.functions).subspan(1), ", "), 600));
  }
  if (finding.known != nullptr) lines += describe(*finding.known);
  if (const KnownBug* bug = finding.resembles) {
    lines += text("  it looks like {}, which is listed for {} from {} and before {}\n{}", bug->name,
                  bug->library, bug->from, bug->until, describe(*bug));
  }
  if (const KnownBug* bug = finding.hunted ? finding.hunted->upstream : nullptr) {
    lines += describe(*bug) + (bug->avoid.empty() ? "" : text("  to avoid it: {}\n", bug->avoid));
  }
  if (!finding.accepted.empty()) lines += text("  accepted: {}\n", printable(finding.accepted));
  lines.pop_back();
  return lines;
}

void print_description(const Finding& finding) {
  const std::string label(finding.standing());
  print("\n" + coloured(finding.is_new() ? kRed : kYellow, label) +
        finding_text(finding).substr(label.size()));
}

void print_rate(const Finding& finding, const std::string& replay_command) {
  std::string lines = text("  failed {} times of {}", finding.reproduced, finding.attempts);
  if (const auto& hunted = finding.hunted) {
    lines = stress_of(*hunted, finding.is_minimal) + lines + " under stress";
    if (hunted->plain_attempts > 0) {
      lines += text(", and {} of {} without", hunted->plain_failures, hunted->plain_attempts);
    }
  }
  print(replay_command.empty() ? lines : lines + "; replay: " + replay_command);
}

void print_finding(const Finding& finding, const std::string& replay_command) {
  print_description(finding);
  print_rate(finding, replay_command);
}

void print_hunt_summary(const Summary& summary, const std::string& report_path) {
  print_notes(summary);
  print(text(
      "{}{} run(s), {} exchanges watched in {:.1f} s: {}.{}",
      summary.interrupted ? "Interrupted. " : "", summary.programs, summary.steps, summary.seconds,
      summary.findings.empty() ? "nothing found" : text("{} finding(s)", summary.findings.size()),
      report_path.empty() ? "" : " Report: " + report_path));
}

void print_summary(const Summary& summary, const std::string& report_path) {
  print_notes(summary);
  if (const size_t count = count_of(summary, "ROBUSTNESS"); count > 0) {
    print(
        text("note: {} failure(s) need an invalid descriptor or argument, and fail the run only "
             "with --strict",
             count));
  }
  if (summary.workers_lost > 0) {
    print(text("note: {} worker(s) were killed from outside; their programs were run again",
               summary.workers_lost));
  }
  print(text("{}{} programs, {} steps in {:.1f} s: {}. Report: {}",
             summary.interrupted ? "Interrupted. " : "", summary.programs, summary.steps,
             summary.seconds, counts_text(summary), report_path));
}

}  // namespace tensorsan::terminal
