#pragma once

#include <string>
#include <vector>

#include "supervisor/campaigns/settings.hpp"

namespace tensorsan {

// `tensorsan list`: the scenarios, runtimes, operations, types and known bugs.
void print_catalogue();

// `tensorsan doctor`: what works in the environment, and why the rest does not.
void print_diagnosis(const Environment& environment, const std::vector<std::string>& libraries);

}  // namespace tensorsan
