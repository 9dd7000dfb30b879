#pragma once

#include "supervisor/campaigns/hunt/campaign.hpp"
#include "supervisor/campaigns/hunt/session.hpp"

namespace tensorsan::hunt {

// Runs the command in one way after another, until it shows a new failure or the budget is spent.
void search(Session& session, Recipe recipe, const HuntPlan& plan);

}  // namespace tensorsan::hunt
