#pragma once

#include <map>
#include <string>

#include "core/messages/messages.hpp"
#include "core/program/program.hpp"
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
  Listing listing = {};  // If it has no lines, reports show the steps.

  // It needs an invalid descriptor. A consumer could have refused that, but need not.
  bool is_robustness() const;
  bool is_new() const {
    return reproduced > 0 && known == nullptr && accepted.empty() && !is_robustness();
  }
  // NEW, KNOWN, ACCEPTED, ROBUSTNESS or UNCONFIRMED.
  std::string_view standing() const;
};

// Sets `id` and `known` from the failure's signature.
void identify(Finding& finding, const std::map<std::string, std::string>& versions);

// The listed bug that shows as `signature`, preferably one that these versions have; or null.
const KnownBug* match_known_bug(const Signature& signature,
                                const std::map<std::string, std::string>& versions);
std::string finding_id(std::string_view cause);

}  // namespace tensorsan
