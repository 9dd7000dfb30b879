#include "worker/executor/outcome_features.hpp"

#include "worker/oracles/features.hpp"

namespace tensorsan {
namespace {

// Messages go on to quote sizes, types and addresses, each of which would be a new feature.
std::string_view opening_of(std::string_view message) {
  constexpr size_t kLongest = 32;
  return message.substr(0, std::min(message.find_first_of("0123456789-[("), kLongest));
}

}  // namespace

void note_outcome(const StepContext& context, std::string_view refusal) {
  if (!features::is_counting()) return;
  uint64_t actors = features::mixed(0, context.step.name());
  for (const std::string_view site : context.blame.sites) actors = features::mixed(actors, site);
  const auto who = int64_t(features::mixed(actors, context.step.runtime));
  const bool worked = refusal.empty();
  features::note(who, opening_of(refusal));
  for (const std::string_view trait : context.blame.traits) features::note(who, trait, worked);
  const Handle* subject =
      context.operands.empty() ? context.result.get() : context.operands.front().get();
  if (subject == nullptr) return;
  if (subject->view() != nullptr) features::note(who, subject->view()->dtype->name, worked);
  features::note(who, features::magnitude(int64_t(subject->provenance.links.size())),
                 context.step.body_of != kNoHandle, subject->provenance.orphaned_by.has_value());
}

}  // namespace tensorsan
