#include "supervisor/report/formats.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/listing/markdown.hpp"
#include "supervisor/processes/installation.hpp"
#include "supervisor/report/json.hpp"
#include "supervisor/report/store.hpp"
#include "supervisor/report/terminal.hpp"

namespace tensorsan {
namespace {

std::string uri_of(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char letter : path) {
    const bool is_plain =
        std::isalnum(uint8_t(letter)) != 0 || contains(std::string_view("/-._~"), letter);
    uri += is_plain ? std::string(1, letter) : text("%{:02X}", uint8_t(letter));
  }
  return uri;
}

Json sarif_result(const Finding& finding, const std::string& folder) {
  const Json place = {
      {"artifactLocation", {{"uri", uri_of(folder + "/" + reproducer_name(finding))}}},
      {"region", {{"startLine", 1}}}};
  // In a SARIF message, brackets make a link and braces a placeholder.
  std::string message;
  for (const char letter : terminal::story_text(finding)) {
    if (contains(std::string_view("[]\\"), letter)) message += '\\';
    message.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  }
  Json result = {{"ruleId", kKindNames[int(finding.failure.kind)]},
                 {"level", finding.is_new()          ? "error"
                           : finding.reproduced == 0 ? "warning"
                                                     : "note"},
                 {"message", {{"text", message}}},
                 {"locations", Json::array({{{"physicalLocation", place}}})},
                 {"partialFingerprints", {{"tensorsanId/v1", finding.id}}}};
  if (finding.known != nullptr || !finding.accepted.empty()) {
    const std::string reason =
        finding.known != nullptr ? "known upstream: " + finding.known->title : finding.accepted;
    result["suppressions"] = Json::array({{{"kind", "external"}, {"justification", reason}}});
  }
  return result;
}

}  // namespace

std::string escaped(std::string_view words) {
  std::string safe;
  for (const std::string_view line : split(words, "\n")) {
    for (const char letter : printable(line, SIZE_MAX / 2)) {
      safe += contains(std::string_view("<>&\"'"), letter) ? text("&#{};", int(letter))
                                                           : std::string(1, letter);
    }
    safe += '\n';
  }
  if (!safe.empty()) safe.pop_back();
  // Valid UTF-8, but not characters that XML allows.
  for (const char* forbidden : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (size_t at = 0; (at = safe.find(forbidden)) != std::string::npos;) safe.replace(at, 3, "?");
  }
  return safe;
}

std::vector<const Finding*> by_urgency(const Summary& summary) {
  std::vector<const Finding*> ordered;
  for (const auto* list : {&summary.findings, &summary.unconfirmed}) {
    for (const Finding& finding : *list) ordered.push_back(&finding);
  }
  std::ranges::stable_sort(ordered, std::greater(), &Finding::is_new);
  return ordered;
}

std::string junit_of(const Summary& summary) {
  const auto findings = by_urgency(summary);
  const auto failures = size_t(std::ranges::count_if(findings, &Finding::is_new));
  std::string cases =
      text("    <testcase classname=\"tensorsan\" name=\"search\" time=\"{:.3f}\">{}</testcase>\n",
           summary.seconds, summary.steps == 0 ? "<error message=\"nothing was tested\"/>" : "");
  for (const Finding* finding : findings) {
    const std::string story = escaped(terminal::story_text(*finding));
    const std::string title = escaped(printable(finding->failure.title));
    cases += text("    <testcase classname=\"tensorsan.{}\" name=\"{}\">{}</testcase>\n",
                  kKindNames[int(finding->failure.kind)], finding->id,
                  finding->is_new() ? text("<failure message=\"{}\">{}</failure>", title, story)
                                    : text("<skipped message=\"{}: {}\">{}</skipped>",
                                           finding->standing(), title, story));
  }
  return text(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="tensorsan" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
              findings.size() + 1, failures, summary.steps == 0 ? 1 : 0, findings.size() - failures,
              summary.seconds, cases);
}

std::string sarif_of(const Summary& summary, const std::string& folder) {
  Json rules = Json::array();
  for (const std::string_view kind : kKindNames) rules.push_back({{"id", kind}});
  Json results = Json::array();
  for (const Finding* finding : by_urgency(summary))
    results.push_back(sarif_result(*finding, folder));
  const Json tool = {{"driver", {{"name", "tensorsan"}, {"version", version()}, {"rules", rules}}}};
  return json_text(
      {{"version", "2.1.0"}, {"runs", Json::array({{{"tool", tool}, {"results", results}}})}});
}

std::string markdown_of(const Summary& summary) {
  std::string page =
      text("## tensorsan: {}\n\n{} programs and {} steps in {:.0f} s, with seed {}. {}\n",
           terminal::counts_text(summary), summary.programs, summary.steps, summary.seconds,
           summary.seed, markdown_text(terminal::environment_text(summary.environment)));
  const auto findings = by_urgency(summary);
  if (!findings.empty())
    page += "\n| | Id | Kind | What happens | Failed |\n|---|---|---|---|---|\n";
  for (const Finding* finding : findings) {
    page += text("| {} | `{}` | {} | {} | {} of {} |\n", finding->standing(), finding->id,
                 kKindNames[int(finding->failure.kind)], markdown_text(finding->failure.title),
                 finding->reproduced, finding->attempts);
  }
  for (const Finding* finding : findings) {
    if (finding->is_new()) page += "\n" + code_block("", terminal::story_text(*finding)) + "\n";
  }
  if (!summary.notes.empty()) page += "\n";
  for (const auto& [topic, sentence] : summary.notes) {
    page +=
        text("- {} {}\n", markdown_text(topic.substr(0, topic.find(':'))), markdown_text(sentence));
  }
  return page;
}

}  // namespace tensorsan
