#include "core/messages/failure.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

// Most telling first. "*" stands for every other trait, such as a quirk or a route.
constexpr std::string_view kTraitOrder[] = {"allocation-failure",
                                            "after-exit",
                                            "after-fork",
                                            "exception-pending",
                                            "threads",
                                            "without-gil",
                                            "*",
                                            "misaligned",
                                            "lazy-negative",
                                            "lazy-conjugate",
                                            "negative-stride",
                                            "refused",
                                            "copy",
                                            "no-copy",
                                            "empty",
                                            "broadcast",
                                            "read-only",
                                            "scalar",
                                            "high-rank",
                                            "strided",
                                            "legacy"};

auto rank_of(std::string_view trait) {
  // An invalid descriptor never shares an id with a valid one.
  if (trait.starts_with(kInvalidPrefix)) return std::begin(kTraitOrder);
  const auto found = std::ranges::find(kTraitOrder, trait);
  return found == std::end(kTraitOrder) ? std::ranges::find(kTraitOrder, "*") : found;
}

std::set<std::string> set_of(std::string_view list) {
  const auto words = words_of(list);
  return {words.begin(), words.end()};
}

}  // namespace

bool Signature::covers(const Signature& other) const {
  return check == other.check && covers_step(other);
}

bool Signature::covers_step(const Signature& other) const {
  return std::ranges::includes(other.sites, sites) && std::ranges::includes(other.traits, traits);
}

bool Signature::is_drift() const { return check == "heap-grows" || check == "references-drift"; }

std::vector<std::string> Signature::libraries() const {
  std::vector<std::string> names;
  for (const std::string& site : sites) {
    const std::string name = site.substr(0, site.find(':'));
    if (!contains(names, name)) names.push_back(name);
  }
  return names;
}

Signature Signature::essence() const {
  if (traits.empty()) return *this;
  return {check, sites, {*std::ranges::min_element(traits, {}, rank_of)}};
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
