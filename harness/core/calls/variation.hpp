#pragma once

#include "core/calls/recording.hpp"
#include "core/support/random.hpp"

// Programs that replay a recording with something changed. The same arguments always give the same
// result, and it always parses.
namespace tensorsan::calls {

// The calls as they were recorded.
Program recorded_program(const Recording& recording);

// Costly changes are those that may make a call take far longer than it did.
enum class Cost { cheap, any };
// Changes one more thing, mostly in the arguments of `function`. It may find nothing to change.
void vary(Program& program, const Recording& recording, std::string_view function, Cost cost,
          Random& random);

// The same values and calls in plain arrays, to be run in order, with nothing dropped and with
// zeros in fresh memory. Results keep their handles, so that they can be compared.
Program reference_of(const Program& program, const Recording& recording);

// Gives every side that was `recorded` long the length `now`; with `and_integers`, also the integer
// arguments that were equal to it or to the count of an array's elements.
void resize_equal_sides(Program& program, const Recording& recording, int64_t recorded, int64_t now,
                        bool and_integers);

}  // namespace tensorsan::calls
