#include "supervisor/findings/first_ids.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"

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

}  // namespace

Signature with_leading_trait(const Signature& signature) {
  if (signature.traits.empty()) return signature;
  return {
      signature.check, signature.sites, {*std::ranges::min_element(signature.traits, {}, rank_of)}};
}

}  // namespace tensorsan
