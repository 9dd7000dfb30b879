#pragma once

#include <span>
#include <string_view>

#include "core/program/generator.hpp"

namespace tensorsan {

std::span<const Scenario> all_scenarios();
const Scenario* find_scenario(std::string_view name);
// What must be installed for a scenario that needs some ability.
std::string_view provider_for(const Scenario& scenario);

}  // namespace tensorsan
