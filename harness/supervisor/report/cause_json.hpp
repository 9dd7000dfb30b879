#pragma once

#include "supervisor/findings/cause.hpp"
#include "supervisor/report/json.hpp"

// The `cause` of an entry in a report or a baseline.
namespace tensorsan {

// Adds nothing for a cause that was never recorded.
void add_cause(Json& entry, const Cause& cause);
// Has no symptom if the entry has no cause. Throws if it is malformed.
Cause cause_in(const Json& entry);

}  // namespace tensorsan
