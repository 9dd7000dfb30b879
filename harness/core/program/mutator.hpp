#pragma once

#include <span>

#include "core/program/generator.hpp"

// Small changes to programs. The same arguments always give the same result, and it always parses.
namespace tensorsan {

// A mutated program has no more steps than this, or than it had.
inline constexpr size_t kMostMutatedSteps = 48;

// Any one change. An empty program is generated anew.
void mutate(Program& program, const Mix& mix, Random& random);
// Puts some steps of `other`, with those that they need, into the program.
void cross_over(Program& program, const Program& other, Random& random);

// Plays one of `generators` on the handles that are live after `position` steps.
void insert_generated(Program& program, size_t position, std::span<const StepGenerator> generators,
                      std::span<const RuntimeInfo* const> runtimes, Random& random);

}  // namespace tensorsan
