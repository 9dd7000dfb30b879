#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "supervisor/campaigns/settings.hpp"
#include "supervisor/processes/fork_server.hpp"
#include "supervisor/report/verdict.hpp"

// The commands that work on one stored program.
namespace tensorsan {

// A reproducer, and what the user overrides in it.
struct ReplayPlan {
  std::string file;
  Environment environment = {};
  std::string blas = {};
  std::string kernels = {};
  std::optional<int> attempts = {};
  std::string out = {};        // Empty if nothing is to be stored.
  std::string known_bug = {};  // Its name, if `file` is the stored program of one.
};

// What `program` needs to be loaded, with the plan's overrides. Throws InputError.
Setup setup_for_replay(const Program& program, const ReplayPlan& plan);
// Throws InputError if a runtime that `program` uses did not load.
void require_runtimes(const Program& program, const Hello& loaded);

// Starts an interpreter with what `program` needs. Throws InputError if some of that is missing.
std::unique_ptr<ForkServer> start_for(const Program& program, const ReplayPlan& plan);

// Runs it in each of `pythons`, or else in the plan's own.
Status replay_program(ReplayPlan plan, std::vector<std::string> pythons);
void minimize_program(const ReplayPlan& plan, std::optional<double> seconds);

}  // namespace tensorsan
