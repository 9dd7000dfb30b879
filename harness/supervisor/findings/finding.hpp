#pragma once

#include <map>
#include <string>

#include "core/messages/messages.hpp"
#include "core/program/program.hpp"
#include "supervisor/findings/cause.hpp"
#include "supervisor/findings/known_bugs.hpp"
#include "supervisor/listing/listing.hpp"

namespace tensorsan {

// A failure as the search met it.
struct Candidate {
  Failure failure;
  Program program;
  std::optional<Program> scheduled = {};  // The same with its switches written out.
  double found_after = 0;
  std::optional<uint64_t> index = {};  // Among the generated programs.
  bool is_met_once = false;  // It comes from a rule, so no other program will stand in for it.
  std::vector<std::string> cleared_of = {};  // The findings whose triggers were taken out of it.
};

// What a finding in the user's own program has instead of a Program.
struct Hunted {
  std::string reproducer;           // The file's text.
  std::vector<std::string> events;  // The injected events that it needs, in words.
  std::vector<std::string> libraries = {};
  const KnownBug* upstream = nullptr;  // The finding is new all the same: the program has it.
  int plain_attempts = 0;              // Runs without tensorsan.
  int plain_failures = 0;
};

struct Finding {
  std::string id;
  Failure failure;
  Program program;
  const KnownBug* known = nullptr;
  int attempts = 0;
  int reproduced = 0;
  double found_after = 0;
  std::optional<uint64_t> index = {};
  bool is_minimal = false;
  std::optional<Hunted> hunted = {};
  std::string accepted = {};  // The baseline's reason, if it lists the finding.
  double triage_seconds = 0;
  Cause cause = {};  // It has no symptom if it was read from a report that did not store it.
  const KnownBug* resembles =
      nullptr;           // It shows like this bug, which is listed for other versions.
  Program minimal = {};  // For a replay, whose `program` is the one that was given.
  Listing listing = {};  // If it has no lines, reports show the steps.
  // For a failed call: its public function, and then the others in which the same bug showed.
  std::vector<std::string> functions = {};
  bool is_strict = false;  // It comes from a run with --strict, in which nothing is robustness.

  // It needs an invalid descriptor or argument. A library could have refused that, but need not.
  bool is_robustness() const;
  bool is_new() const {
    return reproduced > 0 && known == nullptr && accepted.empty() && !is_robustness();
  }
  // NEW, KNOWN, ACCEPTED, ROBUSTNESS or UNCONFIRMED.
  std::string_view standing() const;
};

// A leak is blamed on a program's steps other than `create`, so one that needs no other has no
// site. Its cause stays without one, and so explains that leak in every longer program.
void blame_creator(Finding& finding, const Hello& environment);

// Sets `id`, `known` and `resembles` from the finding's cause.
void identify(Finding& finding, const Hello& environment);

// Whether `later` is the bug of `earlier` again, so that a report needs only the one.
bool is_same_bug(const Finding& earlier, const Finding& later);

}  // namespace tensorsan
