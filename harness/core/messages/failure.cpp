#include "core/messages/failure.hpp"

#include <algorithm>

#include "core/messages/checks.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

std::set<std::string> set_of(std::string_view list) {
  const auto words = words_of(list);
  return {words.begin(), words.end()};
}

}  // namespace

bool Signature::covers(const Signature& other) const {
  return check == other.check && covers_step(other);
}

bool Signature::covers_step(const Signature& other) const {
  return std::ranges::includes(other.sites, sites) && std::ranges::includes(other.traits, traits) &&
         std::ranges::includes(other.details, details);
}

bool Signature::is_drift() const { return check_named(check).is_drift; }

std::vector<std::string> Signature::libraries() const {
  std::vector<std::string> names;
  for (const std::string& site : sites) {
    const std::string name = site.substr(0, site.find(':'));
    if (!contains(names, name)) names.push_back(name);
  }
  return names;
}

std::string Signature::to_text() const {
  return text("{} [{}] [{}]", check, join(sites, " "), join(traits, " "));
}

Signature Signature::from_text(std::string_view line) {
  const auto parts = split(line, "[]");
  if (parts.size() != 5) throw InputError(text("not a signature: {}", printable(line)));
  return {std::string(trim(parts[0])), set_of(parts[1]), set_of(parts[3])};
}

}  // namespace tensorsan
