#pragma once

#include "worker/agent/agent.hpp"

// Decides where to collect and where to hold a thread back. Each gets a share of the run's time, so
// the slowdown has a bound however large the program's heap is.
namespace tensorsan::hunt::stress {

void start();

// The collection to inject at this chance on the line `source`, if any. It is written to the
// journal first.
std::optional<Action> collection_at(const std::string& source);
void charge(Action collection, int64_t nanoseconds);

}  // namespace tensorsan::hunt::stress
