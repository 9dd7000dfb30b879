#pragma once

#include <map>
#include <optional>
#include <string>

#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/fork_server.hpp"

// The findings that a project has accepted, so that only others fail its runs.
namespace tensorsan {

struct Acceptance {
  std::string title;
  std::string reason;
  std::string program;  // The reproducer's text. A hunt has none.
  Cause cause = {};     // It has no symptom in an entry from a baseline of format 1.

  // What the program shows in this run's build, once that was needed, by the set-up it ran in.
  mutable std::map<std::string, std::optional<Finding>> replays = {};

  // Empty if it cannot be read. The gate, which replays every entry, is the one to complain.
  Program parsed_program() const;
};

using Baseline = std::map<std::string, Acceptance>;  // By the finding's id.

// If an entry explains the finding, gives it that entry's reason and id; otherwise clears its
// reason. With a `server`, entries' programs are run to see what they show in the present build.
void apply_baseline(const Baseline& baseline, Finding& finding, ForkServer* server);

}  // namespace tensorsan
