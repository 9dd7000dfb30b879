#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// What a run comes to. The exit status and every form of the report take it from here.
namespace tensorsan {

// The exit status.
enum class Status { passed = 0, failed = 1, incomplete = 2, internal_error = 3 };
inline constexpr std::array<std::string_view, 4> kStatusNames = {"passed", "failed", "incomplete",
                                                                 "internal-error"};

// Something that the run was asked to show and did not. A run with a gap never exits 0.
struct Gap {
  enum class Kind {
    unfinished,      // The run is still going, or was killed.
    cut_short,       // It was stopped before it had done this.
    not_loaded,      // A library is installed but does not load.
    not_exercised,   // It loads, but next to nothing ran on it.
    not_replayed,    // A reproducer's steps no longer run.
    not_stored,      // The results could not be written.
    bad_input,       // An InputError ended the run, or one part of it.
    internal_error,  // tensorsan itself failed.
  };
  Kind kind;
  std::string subject;  // Such as "check mylib", or a file. Empty for the whole run.
  std::string reason;   // What happened, and what is likely wrong.
  // The campaign that it arose in, if any. A soak forgets the gap when it runs that one again.
  std::string campaign = {};

  std::string to_text() const;
  bool operator==(const Gap&) const = default;
};
inline constexpr std::array<std::string_view, 8> kGapKindNames = {
    "unfinished",   "cut-short",  "not-loaded", "not-exercised",
    "not-replayed", "not-stored", "bad-input",  "internal-error"};

struct Verdict {
  // A failure outranks a gap, since it is true whatever else went untested.
  Verdict(size_t failures, std::vector<Gap> all_gaps);

  // One line, such as "INCOMPLETE (exit status 2): no new finding, but 1 gap in the evidence".
  std::string to_text() const;

  size_t failing_findings;
  std::vector<Gap> gaps;
  Status status;
};

}  // namespace tensorsan
