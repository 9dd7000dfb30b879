#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "supervisor/findings/acceptance.hpp"
#include "supervisor/findings/finding.hpp"
#include "supervisor/report/call_coverage.hpp"
#include "supervisor/report/verdict.hpp"

namespace tensorsan {

// One row of `check`'s table.
struct RuleResult {
  int number;
  std::string summary;
  std::string verdict;  // "pass", "fail", "note" or "n/a".
  std::string detail = {};
  std::string finding = {};
  std::string strength = {};  // As in Rule. Older reports have neither.
  std::string source = {};
};

// One of the searches that make up a fuzzing run.
struct FuzzRun {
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
    double novelty = 0;  // New behaviours in its recent rounds.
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
  std::string julia;   // Likewise.
  std::vector<Finding> findings;
  std::vector<Finding> unconfirmed;  // Never seen again in a fresh process.
  std::vector<RuleResult> rules;
  std::vector<FuzzRun> fuzz_runs;
  std::map<std::string, std::string> notes;
  std::map<std::string, Tally> tallies;
  uint64_t programs = 0;
  uint64_t steps = 0;
  uint64_t digest = 0;
  uint64_t workers_lost = 0;
  double seconds = 0;
  double expected_seconds = 0;  // Of all workers together, on known and accepted bugs.
  bool interrupted = false;
  int64_t worker_memory = 0;
  std::vector<Sample> history;
  std::optional<SoakState> soak;
  Baseline baseline;
  std::vector<Gap> gaps;
  std::map<std::string, CallCoverage> calls;  // By module.
  bool is_strict = false;                     // Failures that need invalid input fail the run too.
  bool is_replay = false;  // A replay fails on any finding, even a known or accepted one.

  // False if it has that gap already.
  bool add_gap(Gap gap);
  bool has_gap(Gap::Kind kind) const;
  void remove_gaps(Gap::Kind kind);
  Verdict verdict() const;
  bool fails_on(const Finding& finding) const;

  // Marks it as accepted if the baseline explains it, and as not accepted otherwise.
  void judge(Finding& finding, ForkServer* server = nullptr) const;
  void add_environment(const Hello& hello);
  void add_tallies(const std::map<std::string, Tally>& more);
  bool has_finding(const std::string& id) const;
  bool has_new_finding() const;
};

}  // namespace tensorsan
