#pragma once

#include "supervisor/campaigns/search.hpp"

namespace tensorsan {

// Runs each DLPack rule's programs against one library, and fills in `summary.rules`. Failures go
// to `search` for triage. Throws InputError if the library exchanges nothing at all.
void check_rules(ForkServer& server, const RuntimeInfo& tested, Search& search, Summary& summary);

}  // namespace tensorsan
