#include <sys/utsname.h>

#include "core/program/printer.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/exporter.hpp"
#include "supervisor/listing/markdown.hpp"

namespace tensorsan::exporting {
namespace {

constexpr size_t kMostOutputLines = 12;
constexpr size_t kMostFrames = 3;

// In the order of Kind.
constexpr std::array<std::string_view, kKindNames.size()> kExpectations = {
    "Memory stays valid while anything still points at it, or the call that would free it raises.",
    "Each tensor is released exactly once.",
    "Nothing reaches past the memory that a tensor has.",
    "Everything is released once its last holder is gone.",
    "Reference counts are the same afterwards as they were before.",
    "The values, the shape and the type are right, or the call raises.",
    "The exchange follows the DLPack specification and Python's own protocols.",
    "The call is safe on any thread, with or without the GIL.",
    "Calls that may run at the same time do not race.",
    "Every call returns.",
    "No undefined behaviour.",
    "The calls work, or raise an exception."};

std::string listing_block(const Listing& listing) {
  Lines lines;
  for (const CodeLine& line : listing.lines) {
    const std::string_view mark = listing.language == "cpp" ? "  // <- here" : "  # <- here";
    lines.push_back(text("{}{}", printable(line.text), line.fails ? mark : ""));
  }
  return code_block(listing.language, joined(lines));
}

std::string first_lines(const std::string& output) {
  Lines lines;
  for (const std::string_view line : split(output, "\n")) {
    if (lines.size() < kMostOutputLines && !line.empty()) lines.push_back(printable(line));
  }
  return joined(lines);
}

std::string places_of(const Failure& failure) {
  Lines lines;
  for (const Place& place : failure.places) {
    Lines frames;
    for (const Frame& frame : place.stack) {
      if (frames.size() < kMostFrames && !frame.function.empty()) {
        frames.push_back(code_span(frame.function));
      }
    }
    if (!frames.empty())
      lines.push_back(text("- {} in {}", markdown_text(place.what), join(frames, ", from ")));
  }
  return join(lines, "\n");
}

std::string versions_of(const Hello& environment) {
  Lines lines;
  for (const auto& [name, version] : environment.versions) {
    lines.push_back(text("- {} {}", markdown_text(name), markdown_text(version)));
  }
  utsname system{};
  uname(&system);
  lines.push_back(text("- {} on {}", system.sysname, system.machine));
  return join(lines, "\n");
}

}  // namespace

std::string bug_report(const Finding& finding, const Hello& environment, const Export& done) {
  const Failure& failure = finding.failure;
  const KnownBug* known = finding.known;
  const std::string libraries = join(failure.signature.libraries(), ", ");
  const std::string program = code_block("", to_text(finding.program));
  const bool is_confirmed = done.trial.failed > 0;

  Lines parts = {text("# {}{}{}", markdown_text(libraries), libraries.empty() ? "" : ": ",
                      markdown_text(known != nullptr ? known->title : failure.title))};
  if (known != nullptr && !known->link.empty()) {
    parts.push_back(text("This is already reported: <{}>", known->link));
  }
  if (done.script && !finding.listing.lines.empty())
    append(parts,
           {"In short (the script below defines the helpers):", listing_block(finding.listing)});
  parts.emplace_back("## To reproduce");
  if (!is_confirmed) {
    append(parts, {"**" + markdown_text(verdict(done)) + "**",
                   "`tensorsan replay` shows it with this program:", program});
  }
  if (!done.script && !finding.listing.lines.empty()) {
    append(parts, {"Its steps do this:", listing_block(finding.listing)});
  }
  if (done.script) {
    append(parts, {code_block(kLanguageNames[int(done.script->language)], done.script->source),
                   code_block("sh", command_for(*done.script, done.path))});
  }
  const bool was_refused = failure.signature.check == "refused-but-changed";
  const std::string_view expected =
      was_refused ? "A call that raises changes nothing." : kExpectations[int(failure.kind)];
  append(parts, {"## Expected", std::string(expected), "## Actual"});
  if (is_confirmed) {
    parts.push_back(text("The script {}.", done.trial.ending));
    if (!done.trial.output.empty()) parts.push_back(code_block("", first_lines(done.trial.output)));
  }
  append(parts, {text("tensorsan reports ({}): {}.", kKindNames[int(failure.kind)],
                      markdown_text(failure.title)),
                 places_of(failure), "## Rate"});
  if (is_confirmed) parts.push_back(verdict(done));
  append(parts,
         {text("Under tensorsan it failed {} times of {}.", finding.reproduced, finding.attempts),
          "## Versions", versions_of(environment), "## How it was found",
          text("By tensorsan {} (sanitizer: {}), as finding {}.", version(), environment.sanitizer,
               finding.id)});
  if (done.script) parts.push_back(join(done.script->remarks, "\n"));
  if (is_confirmed) parts.push_back(program);
  std::erase(parts, "");
  return join(parts, "\n\n") + "\n";
}

}  // namespace tensorsan::exporting
