#include "worker/outcome_features.hpp"

#include "oracle/features.hpp"

namespace tensorsan {
namespace {

// Messages go on to quote sizes, types and addresses, each of which would be a new feature.
std::string_view opening_of(std::string_view message) {
  constexpr size_t kLongest = 32;
  return message.substr(0, std::min(message.find_first_of("0123456789-[("), kLongest));
}

}  // namespace

void note_outcome(const Turn& turn, std::string_view refusal) {
  if (!features::is_counting()) return;
  uint64_t actors = features::mixed(0, turn.step.name());
  for (const std::string_view site : turn.blame.sites) actors = features::mixed(actors, site);
  const auto who = int64_t(features::mixed(actors, turn.step.runtime));
  const bool worked = refusal.empty();
  features::note(who, opening_of(refusal));
  for (const std::string_view trait : turn.blame.traits) features::note(who, trait, worked);
  const Handle* subject = turn.operands.empty() ? turn.result.get() : turn.operands.front().get();
  if (subject == nullptr) return;
  if (subject->view() != nullptr) features::note(who, subject->view()->dtype->name, worked);
  features::note(who, features::magnitude(int64_t(subject->heritage.links.size())),
                 turn.step.body_of != kNoHandle, subject->heritage.orphaned_by.has_value());
}

}  // namespace tensorsan
