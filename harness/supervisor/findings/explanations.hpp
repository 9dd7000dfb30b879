#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "supervisor/findings/finding.hpp"

namespace tensorsan {

// Decides, without minimising, whether a search's failure is one of its findings again. Minimising
// takes seconds, and one bug may be met thousands of times. The decisions rest on counts alone, so
// that they do not depend on the machine's speed.
class Explanations {
 public:
  enum class Action {
    none,       // The finding explains it.
    take_away,  // Run it without the finding's trigger. It is explained if it then passes.
    triage,     // Minimise it, and judge the result.
  };
  struct Decision {
    Action action;
    const Finding* finding = nullptr;  // The one that it looks like, if any.
  };

  Decision decide(const Candidate& candidate, std::span<const Finding> findings,
                  std::string_view kernels);
  // Whether it looks like none of the findings. Unlike decide(), this counts nothing.
  bool is_unlike_all(const Candidate& candidate, std::span<const Finding> findings,
                     std::string_view kernels);
  // Triage found `candidate` to have `cause`, and to belong to `finding`.
  void note_triage(const Candidate& candidate, const Cause& cause, const Finding& finding);
  // The bug of `finding` also shows with `cause`.
  void note_alias(const Finding& finding, const Cause& cause);
  // Whether the trigger of finding `id` is still to be taken out of `candidate`.
  static bool may_take_away(const Candidate& candidate, const std::string& id);

 private:
  struct Record {
    std::vector<Cause> other_causes;  // Other ways in which the bug was seen to show.
    uint64_t matches = 0;
    uint64_t near_matches = 0;
    int triages = 0;
  };

  bool matches(const Finding& finding, const Observation& observed);

  std::map<std::string, Record> records_;  // By the finding's id.
};

}  // namespace tensorsan
