#include "supervisor/findings/known_bugs.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "core/support/files.hpp"
#include "core/support/strings.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan {
namespace {

std::array<int, 3> numbers_of(std::string_view version) {
  std::array<int, 3> numbers{};
  const auto parts = split(version.substr(0, version.find_first_not_of("0123456789.")), ".");
  for (size_t i = 0; i < std::min(parts.size(), numbers.size()); ++i) {
    numbers[i] = parse_number<int>(parts[i]).value_or(0);
  }
  return numbers;
}

Pattern pattern_in(const nlohmann::json& entry) {
  const std::vector<std::string> none;
  for (const auto& item : entry.items()) {
    // A misspelt key would silently widen the pattern.
    if (!contains(words_of("checks sites needs access functions kernels"), item.key())) {
      throw std::runtime_error("a known bug has the unknown key " + item.key());
    }
  }
  return {entry.at("checks"),
          entry.at("sites"),
          entry.value("needs", none),
          find_name<Access>(kAccessNames, entry.value("access", "")).value(),
          entry.value("functions", none),
          entry.value("kernels", none)};
}

}  // namespace

bool is_older(std::string_view version, std::string_view other) {
  return numbers_of(version) < numbers_of(other);
}

bool Pattern::matches(const Observation& observed) const {
  const Signature& signature = observed.signature;
  const Cause& cause = observed.cause;
  const auto is_blamed = [&](const std::string& together) {
    return std::ranges::all_of(words_of(together),
                               [&](auto site) { return contains(signature.sites, site); });
  };
  const auto holds = [&](const std::string& choices) {
    return std::ranges::any_of(
        split(choices, "|"), [&](auto condition) { return contains(cause.conditions, condition); });
  };
  const std::string& function = cause.location.function;
  const auto has_faulted = [&](const std::string& glob) {
    return fnmatch(glob.c_str(), function.c_str(), 0) == 0;
  };
  return contains(checks, signature.check) && std::ranges::any_of(sites, is_blamed) &&
         std::ranges::all_of(needs, holds) &&
         (access == Access::unknown || cause.access == Access::unknown || access == cause.access) &&
         (functions.empty() || !cause.location.is_named() ||
          std::ranges::any_of(functions, has_faulted)) &&
         (kernels.empty() || contains(kernels, observed.kernels));
}

bool KnownBug::shows_as(const Observation& observed) const {
  return std::ranges::any_of(patterns,
                             [&](const Pattern& pattern) { return pattern.matches(observed); });
}

std::filesystem::path KnownBug::program_path() const {
  return library_folder() / "known-programs" / name / "program.tsn";
}

bool KnownBug::affects(const std::map<std::string, std::string>& versions) const {
  const auto found = versions.find(library);
  return found != versions.end() && !is_older(found->second, from) &&
         is_older(found->second, until);
}

std::vector<KnownBug> parse_known_bugs(const std::string& json) {
  const auto list = nlohmann::json::parse(json);
  std::vector<KnownBug> bugs;
  for (const auto& entry : list.at("bugs")) {
    KnownBug bug = {entry.at("name"),
                    entry.at("title"),
                    entry.at("library"),
                    entry.at("from"),
                    entry.at("until"),
                    entry.at("link"),
                    {}};
    for (const auto& pattern : entry.at("shows_as")) bug.patterns.push_back(pattern_in(pattern));
    bug.id = entry.value("id", finding_id("known " + bug.name));
    bug.avoid = entry.value("avoid", "");
    bugs.push_back(std::move(bug));
  }
  return bugs;
}

const std::vector<KnownBug>& known_bugs() {
  static const auto bugs =
      parse_known_bugs(read_file(library_folder() / "known-bugs.json", 1 << 20));
  return bugs;
}

const KnownBug* match_known_bug(const Observation& observed,
                                const std::map<std::string, std::string>& versions) {
  const KnownBug* match = nullptr;
  for (const KnownBug& bug : known_bugs()) {
    if (!bug.shows_as(observed)) continue;
    if (match == nullptr || (bug.affects(versions) && !match->affects(versions))) match = &bug;
  }
  return match;
}

const KnownBug* match_known_bug(const Signature& signature,
                                const std::map<std::string, std::string>& versions) {
  return match_known_bug({signature, plain_cause({{}, signature, {}}, {})}, versions);
}

}  // namespace tensorsan
