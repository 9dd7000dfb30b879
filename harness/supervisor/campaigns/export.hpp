#pragma once

#include "supervisor/campaigns/replay.hpp"

namespace tensorsan {

// Writes a standalone script and a bug report into the plan's `out`, or beside its file.
void export_program(const ReplayPlan& plan);

}  // namespace tensorsan
