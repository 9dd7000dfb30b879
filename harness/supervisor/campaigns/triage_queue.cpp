#include "supervisor/campaigns/triage_queue.hpp"

#include <algorithm>
#include <vector>

namespace tensorsan {
namespace {

// The queue is searched under the search's lock, and one bug may fill it with thousands.
constexpr size_t kFarthestAhead = 256;

bool may_be_one_bug(const Signature& one, const Signature& other) {
  const auto is_shared = [&](const std::string& site) { return other.sites.contains(site); };
  return one.check == other.check &&
         (one.sites.empty() || other.sites.empty() || std::ranges::any_of(one.sites, is_shared));
}

}  // namespace

void TriageQueue::push_back(Candidate candidate) {
  entries_.push_back(std::make_unique<Entry>(Entry{std::move(candidate)}));
}

void TriageQueue::push_front(Candidate candidate) {
  entries_.push_front(std::make_unique<Entry>(Entry{std::move(candidate)}));
}

int TriageQueue::count_in_triage() const {
  return int(std::ranges::count_if(entries_, &Entry::is_in_triage));
}

std::optional<TriageQueue::Entry> TriageQueue::pop() {
  if (entries_.empty() || entries_.front()->is_in_triage) return std::nullopt;
  Entry first = std::move(*entries_.front());
  entries_.pop_front();
  return first;
}

TriageQueue::Entry* TriageQueue::take_ahead(
    const std::optional<Signature>& judged,
    const std::function<bool(const Candidate&)>& needs_triage) {
  std::vector<const Signature*> taken;
  if (judged) taken.push_back(&*judged);
  for (const auto& entry : entries_) {
    if (entry->is_in_triage || entry->triaged) taken.push_back(&entry->candidate.failure.signature);
  }
  for (size_t i = 0; i < std::min(entries_.size(), kFarthestAhead); ++i) {
    Entry& entry = *entries_[i];
    const auto is_alike = [&](const Signature* other) {
      return may_be_one_bug(entry.candidate.failure.signature, *other);
    };
    if (entry.was_offered || std::ranges::any_of(taken, is_alike)) continue;
    entry.was_offered = true;
    entry.is_in_triage = needs_triage(entry.candidate);
    if (entry.is_in_triage) return &entry;
  }
  return nullptr;
}

}  // namespace tensorsan
