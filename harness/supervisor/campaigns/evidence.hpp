#pragma once

#include <string>

#include "supervisor/campaigns/recorder.hpp"

// A search that finds nothing shows something only if it really exercised its libraries.
namespace tensorsan {

// Why the library is of no use for a search, or nothing if it is: it must take in and hand out
// some of a dozen plain tensors, in each direction that it claims to support.
std::string why_unusable(Worker& worker, const RuntimeInfo& library);

// Runs the search. Adds a gap if it ran too few programs, lost too many workers, or was refused
// nearly everything by a library that the user named.
void run_with_evidence(Search& search, const SearchPlan& plan, ForkServer& server,
                       Recorder& recorder);

}  // namespace tensorsan
