#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "supervisor/campaigns/recorder.hpp"
#include "supervisor/campaigns/search.hpp"
#include "supervisor/campaigns/settings.hpp"

// Each kind of search has a plan, which is a plain struct that says what to test, and an overload
// `Campaign campaign_for(Plan)`, which throws InputError if the plan makes no sense. `run`, `check`
// and `fuzz` run one campaign; the gate and the soak run those that targets.cpp lists.
namespace tensorsan {

struct Campaign {
  std::string name;      // As the user would type it, such as "check mylib".
  double usual_seconds;  // If the user sets no budget.
  bool uses_threads;     // If so, a soak runs it under TSan as well.
  // Gets a seed, and a budget with a limit. It adds to a summary that other campaigns may share,
  // calls Recorder::add_gap for whatever it could not test, and may throw InputError.
  std::function<void(const SearchSettings&, Recorder&)> search;
};

// A whole command that consists of one campaign.
Status run_alone(const Campaign& campaign, const SearchSettings& settings,
                 const Destination& destination);

// Runs it as one part of a command, and fills in the seed and the budget if they are unset.
void run_part(const Campaign& campaign, SearchSettings settings, Recorder& recorder);

// Throws InputError if the interpreter or the sanitizer's runtime is missing.
void check_environment(const Environment& environment);

// The parts of a worker's set-up and of a search that follow from the settings alone.
Setup setup_from(const Environment& environment, const std::vector<std::string>& libraries);
SearchPlan search_plan_from(const SearchSettings& settings);

// Starts the interpreter, and records what loaded in it. Throws InputError.
std::unique_ptr<ForkServer> start_server(Setup setup, Recorder& recorder);
void record_environment(const ForkServer& server, Recorder& recorder);
// Gives the minimiser more time if Julia is loaded.
void allow_for_julia(SearchPlan& plan, const Hello& loaded);

// Throws InputError if a name is unknown.
std::vector<const Scenario*> named_scenarios(const std::vector<std::string>& names);
// Fits `mix` to the runtimes that loaded. If it has no scenario yet, it gets all that work.
void choose_scenarios(Mix& mix, const Hello& loaded, bool for_one_library, Recorder& recorder);

// Absolute if it names a file, so that reproducers work from anywhere.
std::string blas_path(const std::string& given);

}  // namespace tensorsan
