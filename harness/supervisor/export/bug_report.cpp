#include <sys/utsname.h>

#include "core/program/printer.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"
#include "supervisor/export/exporter.hpp"

namespace tensorsan::exporting {
namespace {

constexpr size_t kMostOutputLines = 12;
constexpr size_t kMostFrames = 3;

// In the order of Kind.
constexpr std::array<std::string_view, kKindNames.size()> kExpectations = {
    "Memory stays valid while anything still points at it, or the call that would free it raises.",
    "Each tensor is released exactly once.",
    "Nothing reaches past the memory that a tensor has; a refused call changes nothing.",
    "Everything is released once its last holder is gone.",
    "Reference counts are the same afterwards as they were before.",
    "The values, the shape and the type are right, or the call raises.",
    "The exchange follows the DLPack specification and Python's own protocols.",
    "The call is safe on any thread, with or without the GIL.",
    "Calls that may run at the same time do not race.",
    "Every call returns.",
    "No undefined behaviour.",
    "The calls work, or raise an exception."};

std::string fenced(std::string_view language, std::string_view code) {
  // A fence must be longer than any run of backticks inside it.
  std::string fence = "```";
  while (code.find(fence) != code.npos) fence += '`';
  return text("{0}{1}\n{2}\n{0}", fence, language, code.substr(0, code.find_last_not_of('\n') + 1));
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
        frames.push_back("`" + printable(frame.function) + "`");
      }
    }
    if (!frames.empty()) lines.push_back(text("- {} in {}", place.what, join(frames, ", from ")));
  }
  return join(lines, "\n");
}

std::string versions_of(const Hello& environment) {
  Lines lines;
  for (const auto& [name, version] : environment.versions) {
    lines.push_back(text("- {} {}", printable(name), printable(version)));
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
  const std::string program = fenced("", to_text(finding.program));
  const bool is_confirmed = done.trial.failed > 0;

  Lines parts = {text("# {}{}{}", libraries, libraries.empty() ? "" : ": ",
                      printable(known != nullptr ? known->title : failure.title))};
  if (known != nullptr && !known->link.empty()) {
    parts.push_back(text("This is already reported: <{}>", known->link));
  }
  parts.emplace_back("## To reproduce");
  if (!is_confirmed) {
    append(parts, {"**" + verdict(done) + "**",
                   "`tensorsan replay` shows it with this program:", program});
  }
  if (done.script) {
    const bool in_cpp = done.script->language == Language::cpp;
    append(parts, {fenced(in_cpp ? "cpp" : "python", done.script->source),
                   fenced("sh", command_for(*done.script, done.path))});
  }
  append(parts, {"## Expected", std::string(kExpectations[int(failure.kind)]), "## Actual"});
  if (is_confirmed) {
    parts.push_back(text("The script {}.", done.trial.ending));
    if (!done.trial.output.empty()) parts.push_back(fenced("", first_lines(done.trial.output)));
  }
  append(parts, {text("tensorsan reports ({}): {}.", kKindNames[int(failure.kind)],
                      printable(failure.title)),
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
