#pragma once

#include "worker/executor/execution.hpp"

// The oracles' questions about handles.
namespace tensorsan {

// Asks the result's runtime where it is, and starts to shadow it.
void observe_result(StepContext& context);
void start_shadow(Handle& handle, const TensorView& view);

// A null dtype in `expected` accepts any.
void expect_contents(Handle& handle, const Contents& expected, const Step& step);
// Whether the result is on the memory of `elements`. If so, it must be element for element.
bool check_aliasing(const Handle& result, const TensorView& elements, const Step& step);

// While it lives memory is in flux, so steps that a callback runs meanwhile are not audited.
class Pause {
 public:
  explicit Pause(Execution& execution) : execution_(execution) { ++execution.changes_in_flight; }
  Pause(const Pause&) = delete;
  ~Pause() { --execution_.changes_in_flight; }

 private:
  Execution& execution_;
};

// After every step: each live handle's object and memory are there, and hold what they should.
void audit(StepContext& context);

}  // namespace tensorsan
