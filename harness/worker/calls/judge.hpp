#pragma once

#include <functional>

#include "core/messages/failure.hpp"
#include "worker/calls/call_run.hpp"

// The oracles that need more than one run of a program of calls.
namespace tensorsan::calls {

enum class Threads { in_order, as_scheduled };
// Runs the steps once, drops what is left, and gives the failure that a step met by itself.
using RunOnce = std::function<std::optional<Failure>(const Program&, CallRun&, Threads)>;

// Compares what `program` gave in the run `varied` with what plain arrays give. A difference is a
// failure only if it repeats, and if neither chance nor ill-conditioned data explains it.
// With `finds_reader`, the failure says which native code read the arguments.
std::optional<Failure> check_results(const Program& program, LoadedRecording& recording,
                                     const Outcomes& varied, const RunOnce& run, bool finds_reader);

}  // namespace tensorsan::calls
