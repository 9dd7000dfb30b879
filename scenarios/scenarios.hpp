#pragma once

#include <span>
#include <string_view>

#include "program/generator.hpp"

namespace tensorsan {

std::span<const Scenario> all_scenarios();
const Scenario* find_scenario(std::string_view name);

}  // namespace tensorsan
