#pragma once

#include "core/program/generator.hpp"

namespace tensorsan {

inline constexpr std::string_view kStreamsScenario = "streams";

// GPU tensors on several streams. It needs a process of its own, without the CPU's runtimes.
Scenario streams_scenario();

}  // namespace tensorsan
