#pragma once

#include <optional>
#include <span>

#include "core/messages/violation.hpp"
#include "worker/model/handle.hpp"

namespace tensorsan {

// The state of a program when a step has ended, whether it ran, was refused or was skipped.
struct AfterStep {
  const Step& step;
  const Handles& handles;
  bool changed_an_owner;  // Such as by a `resize` that worked.
};

// The state when every handle has been dropped, and every collector has run until nothing more
// died.
struct AtEnd {
  size_t uncollected_arrays = 0;    // In a runtime with a collector of its own.
  int64_t callback_references = 0;  // Gained or lost by the callbacks that libraries were given.
};

struct Objection {
  Violation violation;
  int handle = kNoHandle;  // The live handle that is harmed. Its history decides who is blamed.
};

// A property that must hold of every program, whatever its steps are. What one kind of step must
// do is checked by its handler, with the functions of results.hpp.
//
// Both methods run under the model's lock and perhaps without the GIL, so they call no library and
// no Python. They read only memory that the model knows to be live. after_step() runs for every
// step, so it allocates nothing unless it objects. The first objection is the program's failure.
//
// A violation names its check. That name is part of the finding's id, and core/messages/checks.hpp
// gives its severity.
class Oracle {
 public:
  virtual ~Oracle() = default;

  // Not called while a step that changes memory is under way, as when it runs a callback.
  virtual std::optional<Objection> after_step(const AfterStep&) const { return std::nullopt; }
  // Called even if the program has failed, so that nothing is left over for the next one.
  virtual std::optional<Violation> at_end(const AtEnd&) const { return std::nullopt; }
};

// In the order in which they are asked.
std::span<const Oracle* const> all_oracles();

}  // namespace tensorsan
