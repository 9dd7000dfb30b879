#pragma once

#include <map>
#include <memory>

#include "worker/executor/handle.hpp"
#include "worker/executor/worker_state.hpp"
#include "worker/oracles/violation.hpp"
#include "worker/schedule/points.hpp"

namespace tensorsan {

class StepContext;

// One run of one program.
//
// Our own code runs holding `model_lock` and never waits for the GIL; library code runs inside
// StepContext::call, without that lock. So the two locks cannot deadlock, on any thread.
class Execution {
 public:
  Execution(WorkerState& on, const Program& ran, std::span<const Signature> avoided);

  void run_in_order();
  // Each step on its own thread. `points` is what run_in_order() counted.
  void run_on_threads(int points);
  // Runs a callback's steps. True if one of them was `raise`.
  bool run_body(int callback, const py::Ref& argument);
  void run_step(int index, const py::Ref& argument = {}, Conductor* conductor = nullptr);
  // Drops what is left and checks that all was given back.
  void tear_down();

  void fail(const Violation& violation, const Blame& blame, int step, int origin = -1);
  std::shared_ptr<Handle> take(int id);

  WorkerState& state;
  const Program& program;
  SpinLock model_lock;
  std::map<int, std::shared_ptr<Handle>> handles;
  std::optional<Failure> failure;
  Blame everything;  // Of all steps, for failures that no one step explains.
  Blame garbage;     // Of the objects that wait for the collector.
  // Cleared when the program ends, so that callbacks which outlive it do nothing.
  const std::shared_ptr<Execution*> self = std::make_shared<Execution*>(this);
  int steps_checked = 0;
  int points_passed = 0;
  std::array<int, kThreadNames.size()> last_point{};
  int changes_in_flight = 0;
  bool uses_autograd_thread = false;
  bool is_raising = false;
  bool has_raised = false;
  bool has_handed_over = false;
  bool is_measured = false;  // For leaks, so no garbage may be left for a later program.

  bool avoids(const Blame& blame) const;
  std::span<const Signature> avoided() const { return avoided_; }

 private:
  void play(StepContext& context);
  void run_thread(Thread thread, Conductor& conductor, const std::vector<std::vector<int>>& needs);
  size_t settle(StepContext& context, bool thorough);
  void check_all_returned(StepContext& context);

  std::span<const Signature> avoided_;
  std::vector<bool> defined_;
  std::map<int, int> body_runs_;
  std::vector<std::shared_ptr<Handle>> suspect_;  // Results that failed a check.
};

// One step being run.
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

  // Names who acts in this step.
  void accuse(const Runtime& runtime, std::string_view action, std::string_view route = {});
  void accuse_links(const Handle& handle);
  void add_traits_of(const Handle& handle);

  // Runs library code.
  template <typename Function>
  auto call(Function function) {
    const InLibrary scope(*this, false);
    return function();
  }
  // The same, for the step's main call: the one that may be avoided, or starved of memory.
  template <typename Function>
  auto attempt(Function function) {
    if (execution.avoids(blame)) throw Skip{"it has crashed before"};
    const InLibrary scope(*this, true);
    return function();
  }

  // Starts the step's result, which becomes a handle if the step ends well.
  Handle& make(Held held, Runtime* runtime, Provenance provenance);

  Execution& execution;
  WorkerState& state;
  const Step& step;
  const int index;
  std::vector<std::shared_ptr<Handle>> operands;
  std::shared_ptr<Handle> result;
  const py::Ref* argument = nullptr;
  Blame blame;
  std::optional<Blame> owner_blame;  // Set by a step that changed an owner.
  std::vector<Tally*> tallies;
  points::Position position;
  int fail_at = 0;
  bool must_work = false;

 private:
  class InLibrary {
   public:
    InLibrary(StepContext& context, bool may_starve);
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
