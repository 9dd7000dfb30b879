#include "supervisor/findings/first_ids.hpp"

#include <algorithm>

#include "core/program/descriptor.hpp"
#include "core/values/step_details.hpp"
#include "supervisor/findings/condition_words.hpp"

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

std::string first_id_of(Signature signature) {
  if (!signature.traits.empty()) {
    signature.traits = {*std::ranges::min_element(signature.traits, {}, rank_of)};
  }
  return finding_id(signature.to_text());
}

// A stored reproducer was minimised, so the unusual types, shapes and options in it were needed.
std::set<std::string> unusual_in(const Program& stored) {
  std::set<std::string> conditions;
  for (const Step& step : stored.steps) {
    if (step.is(Op::multiply)) conditions.merge(unusual_options(step));
    const auto type = step.operands.empty() ? result_type(stored, step) : std::nullopt;
    if (!type) continue;
    if (type->dtype != &all_dtypes().front()) conditions.insert(dtype_condition(*type->dtype));
    if (type->shape.size() != 1) conditions.insert(rank_condition(type->shape));
    if (element_count(type->shape) > 1) conditions.insert(size_condition(type->shape));
  }
  return conditions;
}

}  // namespace

bool fits_first_id(const Signature& signature, const std::string& id) {
  Signature unrefused = signature;
  // A second release used to stop the worker before it knew that the import was refused.
  unrefused.traits.erase("refused");
  return first_id_of(signature) == id || first_id_of(unrefused) == id;
}

bool had_first_id(const Finding& finding, const std::string& id, const Program& stored) {
  // Hunts had ids of another kind, which their campaign looks up.
  return !finding.hunted && fits_first_id(finding.failure.signature, id) &&
         all_hold(unusual_in(stored), observed_cause(finding.failure, finding.program).conditions);
}

}  // namespace tensorsan
