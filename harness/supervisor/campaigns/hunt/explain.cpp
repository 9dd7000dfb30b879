#include "supervisor/campaigns/hunt/explain.hpp"

#include <algorithm>
#include <filesystem>

#include "core/support/format.hpp"
#include "supervisor/processes/symbols.hpp"

namespace tensorsan::hunt {
namespace {

// How the known list names what PyTorch was doing, by a part of a function's name or of the line.
constexpr std::pair<std::string_view, const char*> kTorchActions[] = {
    {"share_memory", "torch:move"},   {"_share_f", "torch:move"},
    {"resize_", "torch:resize"},      {".set_(", "torch:replace"},
    {"set_storage", "torch:replace"}, {"set_tensor", "torch:replace"}};

std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

bool mentions(const Place& place, std::string_view part) {
  return std::ranges::any_of(place.stack, [&](const Frame& frame) {
    const bool is_innermost_line = is_script_line(frame) && &frame == &place.stack.front();
    return (frame.module + frame.function + (is_innermost_line ? source_text(frame) : ""))
               .find(part) != std::string::npos;
  });
}

void add_sites(Failure& failure, const std::vector<std::string>& libraries) {
  auto& sites = failure.signature.sites;
  for (const Place& place : failure.places) {
    if (place.what == "freed" && (mentions(place, "/libc10") || mentions(place, "/libtorch"))) {
      const auto* action = std::ranges::find_if(
          kTorchActions, [&](const auto& row) { return mentions(place, row.first); });
      if (action != std::end(kTorchActions)) sites.insert(action->second);
    }
    // Only a failure inside a deleter has a native frame here, and that is the deleter.
    if (!place.what.starts_with("shared") || place.stack.empty()) continue;
    for (const std::string& library : libraries) {
      if (place.stack.back().module.find(library) != std::string::npos)
        sites.insert(library + ":export.dlpack");
    }
  }
}

std::vector<std::string> libraries_in(const Failure& failure, const Run& run) {
  std::string story = failure.signature.to_text();
  for (const Place& place : failure.places) {
    story += place.what;
    for (const Frame& frame : place.stack) story += frame.module;
  }
  for (char& letter : story) letter = char(std::tolower(uint8_t(letter)));
  std::vector<std::string> libraries;
  for (const auto& [name, version] : run.versions) {
    const bool is_named = story.find(name) != story.npos;
    if (name != "python" && is_named) libraries.push_back(name);
  }
  return libraries;
}

// Where a place is, in terms that do not change with the folder or the address.
std::string position_of(const Place& place) {
  const auto found = std::ranges::find_if_not(place.stack, is_plumbing);
  if (found == place.stack.end()) return {};
  const Frame& frame = *found;
  return is_script_line(frame) ? file_name(frame.source)
                               : text("{}+{}", file_name(frame.module), frame.offset);
}

}  // namespace

std::string id_of(const Failure& failure) {
  // The later places move with the stress: they are where a collection fell or the damage showed.
  std::string cause = "hunt " + failure.signature.check;
  if (!failure.places.empty()) cause += " " + position_of(failure.places.front());
  return finding_id(cause);
}

Finding explain(const Run& run) {
  Finding finding = {id_of(*run.failure), *run.failure, {}};
  symbolize(finding.failure);
  Hunted& hunted = finding.hunted.emplace();
  hunted.libraries = libraries_in(finding.failure, run);
  add_sites(finding.failure, hunted.libraries);
  const KnownBug* bug = match_known_bug(finding.failure.signature, run.versions);
  if (bug != nullptr && bug->affects(run.versions)) hunted.upstream = bug;
  return finding;
}

std::string describe(const Event& event) {
  constexpr std::string_view kWords[] = {
      "a collection of the youngest objects", "a collection of the younger objects",
      "a full collection", "threads held back at random", "Julia collections at random times"};
  const std::string_view what = kWords[int(event.action)];
  return event.point == 0 ? std::string(what)
                          : text("{} at {} (point {} there)", what, event.line, event.point);
}

}  // namespace tensorsan::hunt
