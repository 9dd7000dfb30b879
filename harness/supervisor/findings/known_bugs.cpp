#include "supervisor/findings/known_bugs.hpp"

#include <algorithm>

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

}  // namespace

bool is_older(std::string_view version, std::string_view other) {
  return numbers_of(version) < numbers_of(other);
}

bool KnownBug::shows_as(const Signature& signature) const {
  return std::ranges::any_of(signatures, [&](const Signature& known) {
    return known.check == "any" ? known.covers_step(signature) : known.covers(signature);
  });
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
    for (const auto& line : entry.at("signatures")) {
      bug.signatures.push_back(Signature::from_text(line.get<std::string>()));
    }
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

}  // namespace tensorsan
