#pragma once

#include "supervisor/campaigns/hunt/run.hpp"
#include "supervisor/findings/finding.hpp"

namespace tensorsan::hunt {

struct TriageLimits {
  double seconds;
  int attempts;  // Of each kind, stressed and plain.
};

// A failed run may have been cut short, and one that passes need never end.
ShouldStop overdue_after(const Run& failed);

// Makes the finding's reproducer run `recipe`.
void set_recipe(Finding& finding, const Recipe& recipe);

// Cuts the events of `recipe`, under which `failed` showed the finding, down to those that it
// needs. Then measures how often it fails under them, and how often a plain run does.
void triage(Runner& runner, Recipe recipe, const Run& failed, TriageLimits limits,
            Finding& finding);

}  // namespace tensorsan::hunt
