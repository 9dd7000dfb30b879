#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "supervisor/findings/finding.hpp"

namespace tensorsan {

// The failures that wait to be judged. They leave in order, so that a search's findings do not
// depend on its timing, but other workers may triage later ones ahead of their turn.
class TriageQueue {
 public:
  struct Entry {
    Candidate candidate;
    bool is_in_triage = false;
    std::optional<Finding> triaged = {};
    bool was_offered = false;  // To `needs_triage`, whose answer stands.
  };

  void push_back(Candidate candidate);
  void push_front(Candidate candidate);
  bool is_empty() const { return entries_.empty(); }
  int count_in_triage() const;

  // The first entry, unless a worker is triaging it.
  std::optional<Entry> pop();

  // Marks an entry as in triage: the first that `needs_triage`, and that is unlikely to be the bug
  // of `judged` or of another entry that was taken. The caller fills in `triaged`.
  Entry* take_ahead(const std::optional<Signature>& judged,
                    const std::function<bool(const Candidate&)>& needs_triage);

 private:
  std::deque<std::unique_ptr<Entry>> entries_;
};

}  // namespace tensorsan
