#pragma once

#include <map>
#include <string>

#include "core/messages/messages.hpp"
#include "core/program/program.hpp"
#include "supervisor/findings/known_bugs.hpp"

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

// One row of `check`'s table.
struct RuleResult {
  int number;
  std::string summary;
  std::string verdict;  // "pass", "fail", "note" or "n/a".
  std::string detail = {};
  std::string finding = {};
};

// One of the searches that make up a fuzzing run.
struct Leg {
  std::string name;
  std::string kernels;
  uint64_t programs = 0;
  double seconds = 0;
  size_t corpus = 0;  // Inputs kept, earlier ones included.
};

struct Sample {
  double seconds = 0;
  uint64_t steps = 0;
  int64_t memory = 0;  // Of one worker, in bytes.
  uint64_t behaviours = 0;
};

// What a soak needs in order to go on where it stopped.
struct SoakState {
  struct Part {
    double seconds = 0;
    double novelty = 0;  // New behaviours in its recent turns.
  };
  std::string shard;
  uint64_t rounds = 0;
  std::map<std::string, Part> parts;
};

// Everything that a run has learnt so far.
struct Summary {
  uint64_t seed = 0;
  Hello environment;
  std::string python;  // As the user named it, for the replay command.
  std::vector<Finding> findings;
  std::vector<Finding> unconfirmed;  // Never seen again in a fresh process.
  std::vector<RuleResult> rules;
  std::vector<Leg> legs;
  std::map<std::string, std::string> notes;
  std::map<std::string, Tally> tallies;
  uint64_t programs = 0;
  uint64_t steps = 0;
  uint64_t digest = 0;
  uint64_t workers_lost = 0;
  double seconds = 0;
  bool interrupted = false;
  int64_t worker_memory = 0;
  std::vector<Sample> history;
  std::optional<SoakState> soak;
  std::map<std::string, std::string> accepted;  // The baseline: reasons by id.

  // Marks it as accepted if the baseline lists it, and as not accepted otherwise.
  void judge(Finding& finding) const;
  void add_environment(const Hello& hello);
  void add_tallies(const std::map<std::string, Tally>& more);
  bool has_finding(const std::string& id) const;
  bool has_new_finding() const;
};

}  // namespace tensorsan
