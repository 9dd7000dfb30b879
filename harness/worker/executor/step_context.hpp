#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/execution.hpp"

namespace tensorsan {

// One step being run: all that its handler is given.
//
// A handler says whom a failure would be blamed on, calls the library inside attempt() or call(),
// and checks the result. It ends by returning, or by throwing Skip, Refusal or Violation.
class StepContext {
 public:
  // Thrown to give up a step that does not apply to its operands.
  struct Skip {
    std::string_view reason;
  };

  StepContext(Execution& in, const Step& run, int at);
  StepContext(const StepContext&) = delete;
  ~StepContext();

  Handle& operand(size_t which = 0) const { return *operands[which]; }
  // The operand's view; skips the step if there is none or its runtime lacks the operation.
  const TensorView& usable_view() const;
  void require(const Runtime& runtime, std::string_view ability) const;
  Runtime& named_runtime() const;

  // Adds a site to the blame, and counts the step as exercising it.
  void blame_on(const Runtime& runtime, std::string_view action, std::string_view route = {});
  // Blames both sides of every exchange that the handle's memory went through.
  void blame_on_exchanges(const Handle& handle);
  void add_traits_of(const Handle& handle);

  // Runs library code.
  template <typename Function>
  auto call(Function function) {
    const InLibrary scope(*this, false);
    return function();
  }
  // The same, for the step's main call: the one in which an allocation may be made to fail, and
  // which is skipped if a step with the same blame has crashed before.
  template <typename Function>
  auto attempt(Function function) {
    if (execution.avoids(blame, step)) throw Skip{"a step like it has crashed before"};
    const InLibrary scope(*this, true);
    return function();
  }

  // Starts the step's result, which becomes a handle if the step ends well.
  Handle& make(Held held, Runtime* runtime, Provenance provenance);

  // Whether observe_result() leaves the result alone in this run, though it could locate it.
  bool skips_locating() const;
  // Asks the result's runtime where its memory is, and starts to watch that.
  void observe_result();

  Execution& execution;
  WorkerState& state;
  const Step& step;
  const int index;
  std::vector<std::shared_ptr<Handle>> operands;
  std::shared_ptr<Handle> result;
  const py::Ref* argument = nullptr;  // What the step's callback was called with.
  Blame blame;
  std::optional<Blame> owner_blame;  // Set by a step that changed an owner.
  std::vector<Tally*> tallies;
  points::Position position;
  int fail_at = 0;         // Which of the allocations in attempt() fails; 0 for none.
  bool must_work = false;  // A refusal would be a finding.

 private:
  class InLibrary {
   public:
    InLibrary(StepContext& context, bool may_fail_allocation);
    InLibrary(const InLibrary&) = delete;
    ~InLibrary();

   private:
    StepContext& context_;
  };
  void publish_blame();

  points::Position* outer_;
  std::string published_;
  size_t published_count_ = SIZE_MAX;
};

}  // namespace tensorsan
