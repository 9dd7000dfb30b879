#pragma once

#include "supervisor/campaigns/search.hpp"
#include "supervisor/cli/options.hpp"

// What the options of the searching commands mean.
namespace tensorsan {

SearchPlan plan_from(const Options& options, double usual_seconds);
Setup setup_from(const Options& options, const std::vector<std::string>& libraries);
// With none named, takes every scenario that works here.
void choose_scenarios(Mix& mix, bool for_one_library);
// Absolute if it names a file, so that reproducers work from anywhere.
std::string blas_path(const std::string& given);

}  // namespace tensorsan
