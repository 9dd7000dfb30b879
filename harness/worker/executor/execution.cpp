#include "worker/executor/execution.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "core/support/format.hpp"
#include "worker/executor/checks.hpp"
#include "worker/executor/outcome_features.hpp"
#include "worker/executor/steps.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/library_heap.hpp"
#include "worker/memory/pools.hpp"
#include "worker/protocols/dlpack/producer.hpp"

namespace tensorsan {
namespace {

constexpr int kMostBodyRuns = 3;
constexpr int kMostAllocations = 256;

using Handlers = std::vector<void (*)(StepContext&)>;

// By position in all_operations().
const Handlers& handlers() {
  static const Handlers by_position = [] {
    Handlers found(all_operations().size());
    for (const auto family :
         {tensor_steps, sharing_steps, forge_steps, owner_steps, lifetime_steps, autograd_steps,
          device_steps, ending_steps, probe_steps, product_steps, collector_steps}) {
      for (const StepHandler& handler : family()) {
        for (size_t i = 0; i < found.size(); ++i) {
          if (all_operations()[i].id == handler.op) found[i] = handler.run;
        }
      }
    }
    return found;
  }();
  return by_position;
}

// After these the process is still sound: the bad memory is one that we will not touch again.
bool is_harmless(const Violation& violation) {
  return violation.kind == Kind::wrong_value || violation.kind == Kind::protocol ||
         violation.check == "dangling-view" || violation.check == "descriptor-freed" ||
         violation.check == "refused-but-changed" || violation.check == "stream-race";
}

bool has_other_threads() {
  using Tasks = std::filesystem::directory_iterator;
  return std::distance(Tasks("/proc/self/task"), Tasks()) > 1;
}

void judge_refusal(StepContext& context, const Refusal& refusal) {
  if (context.position.has_failed) return;
  // Arbitrary bytes need not be valid text, and NumPy says so with a SystemError.
  const TensorView* view = context.operands.empty() ? nullptr : context.operand().view();
  if (refusal.type == "SystemError" && (view == nullptr || view->dtype->is_number())) {
    throw Violation{
        Kind::protocol, "broken-exception",
        text("`{}` broke Python's error protocol: {}", context.step.name(), refusal.message)};
  }
  if (context.must_work) {
    throw Violation{Kind::protocol, "refused-plain",
                    text("a plain `{}` was refused: {}: {}", context.step.name(), refusal.type,
                         refusal.message)};
  }
}

}  // namespace

void require_step_handlers() {
  for (size_t i = 0; i < handlers().size(); ++i) {
    if (handlers()[i] == nullptr)
      throw std::logic_error(text("`{}` has no handler", all_operations()[i].name));
  }
}

Execution::Execution(WorkerState& on, const Program& ran, std::span<const Signature> avoided)
    : state(on), program(ran), avoided_(avoided), defined_(ran.handle_count()) {
  heap::forget_watches();
  pools::forget_watches();
  state.progress->switch_count = 0;
  state.progress->step_log.clear();
}

bool Execution::avoids(const Blame& blame) const {
  const auto all_in = [](const std::set<std::string>& some, const auto& all) {
    return std::ranges::all_of(some, [&](const std::string& one) {
      // Whether a step is refused is known only afterwards.
      return one == "refused" || contains(all, one);
    });
  };
  return std::ranges::any_of(avoided_, [&](const Signature& crash) {
    return all_in(crash.sites, blame.sites) && all_in(crash.traits, blame.traits);
  });
}

void Execution::fail(const Violation& violation, const Blame& blame, int step, int origin) {
  if (failure) return;
  failure = {violation.kind, blame.signature(violation.check), violation.title, step};
  const heap::History* history = heap::history_of(violation.address);
  if (history != nullptr) {
    failure->places.push_back({Role::made, history->made.step, history->made.stack.frames()});
  } else if (origin >= 0) {
    failure->places.push_back({Role::made, origin});
  }
  if (history != nullptr && history->is_freed) {
    failure->places.push_back({Role::freed, history->freed.step, history->freed.stack.frames()});
  } else if (violation.kind == Kind::use_after_free) {
    failure->places.push_back({Role::freed, step});
  }
  state.outcome.must_restart = state.outcome.must_restart || !is_harmless(violation);
}

std::shared_ptr<Handle> Execution::take(int id) {
  auto entry = handles.extract(id);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void Execution::run_in_order() {
  for (size_t i = 0; i < program.steps.size(); ++i) {
    if (program.steps[i].body_of == kNoHandle) run_step(int(i));
  }
}

bool Execution::run_body(int callback, const py::Ref& argument) {
  if (++body_runs_[callback] > kMostBodyRuns) return false;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    if (program.steps[i].body_of != callback) continue;
    run_step(int(i), argument);
    if (std::exchange(is_raising, false)) return has_raised = true;
  }
  return false;
}

void Execution::run_step(int index, const py::Ref& argument, Conductor* conductor) {
  const Step& step = program.steps[index];
  const std::scoped_lock locked(model_lock);
  if (failure || (step.result != kNoHandle && defined_[step.result])) return;
  const bool sweeps = step.fail_allocation == kEveryAllocation;
  for (int nth = sweeps ? 1 : step.fail_allocation;; ++nth) {
    StepContext context(*this, step, index);
    for (const int operand : step.operands) {
      const auto found = handles.find(operand);
      if (found == handles.end()) {
        return state.progress->step_log.record(index, step, StepStatus::skipped,
                                               "its operand was never made, or is gone");
      }
      context.operands.push_back(found->second);
    }
    context.argument = &argument;
    context.position.conductor = conductor;
    context.fail_at = nth > kMostAllocations && sweeps ? 0 : nth;
    if (nth > 0) context.blame.add_trait("allocation-failure");
    if (conductor != nullptr) context.blame.add_trait("threads");
    if (has_raised && !step.operands.empty() && context.operand().provenance.in_graph) {
      context.blame.add_trait("after-raise");
    }
    play(context);
    const bool again = sweeps && context.position.has_failed;
    if (context.result && failure) suspect_.push_back(std::move(context.result));
    if (context.result && !again) {
      defined_[step.result] = true;
      handles[step.result] = std::move(context.result);
    }
    // A callback may have dropped an operand, which leaves the last reference here.
    const auto is_last = [](const auto& handle) { return handle.use_count() == 1; };
    if (context.result || std::ranges::any_of(context.operands, is_last)) {
      context.call([&] {
        context.result.reset();
        context.operands.clear();
      });
    }
    audit(context);
    points_passed += context.position.passed + 1;
    last_point[int(step.thread)] = context.position.passed;
    if (!again || failure) return;
  }
}

void Execution::play(StepContext& context) {
  const auto record = [&](StepStatus status, std::string_view reason = {},
                          std::string_view exception = {}) {
    state.progress->step_log.record(context.index, context.step, status, reason, exception);
  };
  const auto discard_result = [&] {
    if (context.result) context.call([&] { context.result.reset(); });
  };
  record(StepStatus::unfinished);
  try {
    try {
      handlers()[context.step.operation - all_operations().data()](context);
      record(StepStatus::ran);
      for (Tally* tally : context.tallies) ++tally->worked;
      note_outcome(context);
    } catch (const Refusal& refusal) {
      for (Tally* tally : context.tallies) ++tally->refused;
      note_outcome(context, refusal.message.empty() ? refusal.type : refusal.message);
      context.blame.add_trait("refused");
      record(StepStatus::refused, refusal.message, refusal.type);
      judge_refusal(context, refusal);
      discard_result();
    }
    ++steps_checked;
  } catch (const StepContext::Skip& skip) {
    record(StepStatus::skipped, skip.reason);
    discard_result();
  } catch (const std::bad_alloc&) {
    record(StepStatus::skipped, "tensorsan ran out of guarded memory");
    discard_result();
  } catch (const Violation& violation) {
    const Provenance* provenance =
        context.operands.empty() ? nullptr : &context.operand().provenance;
    const bool orphaned =
        provenance && provenance->orphaned_by && violation.kind == Kind::use_after_free;
    fail(violation, orphaned ? *provenance->orphaned_by : context.blame, context.index);
  }
  // A starved program has run clean without starvation first, so only its starved steps count.
  const bool counts = program.fails_allocations() ? context.step.fail_allocation != 0
                                                  : !context.step.is(Op::create);
  if (counts) everything.add(context.blame);
}

void Execution::tear_down() {
  static const Step drop(Op::drop);
  const std::scoped_lock locked(model_lock);
  *self = nullptr;
  while (!handles.empty()) {
    StepContext context(*this, drop, -1);
    release(context, take(handles.begin()->first), DropMode::plain);
    audit(context);
  }
  StepContext context(*this, drop, -1);
  // A library that lets go on its own thread may crash here, with no garbage to blame.
  context.blame = garbage.sites.empty() ? everything : garbage;
  context.call([&] { suspect_.clear(); });
  check_all_returned(context);
}

// Returns how many arrays a runtime's own collector could not free.
size_t Execution::settle(StepContext& context, bool thorough) {
  context.call([&] {
    for (const auto& runtime : state.runtimes) runtime->settle();
    py::support("sweep")();
  });
  Collector* collector = state.collector();
  return collector != nullptr && collector->is_in_use()
             ? collect_remains(context, *collector, thorough)
             : 0;
}

void Execution::check_all_returned(StepContext& context) {
  // Some libraries let go on a thread of their own, a moment later.
  constexpr int kWaits = 12;
  int64_t drift = 0;
  size_t survivors = 0;
  for (int wait = 0; wait <= kWaits; ++wait) {
    do {
      survivors = settle(context, is_measured || drift > 0);
    } while (context.call(ledger::release_deleterless));
    if (has_handed_over)
      drift = context.call([] { return py::support("take_imbalance")().integer(); });
    if (ledger::outstanding() + survivors == 0 && drift <= 0) break;
    if (wait > 0 && !has_other_threads()) break;
    context.call([&] {
      const py::WithoutGil unlocked;
      std::this_thread::sleep_for(std::chrono::microseconds(25 << wait));
    });
  }
  if (Collector* collector = state.collector(); collector != nullptr && collector->is_in_use()) {
    collector->end_program();
  }
  if (const auto misuse = ledger::take_misuse()) fail(*misuse, everything, -1);
  if (const auto address = library_heap::take_write_after_free()) {
    fail({Kind::use_after_free, "written-after-free",
          "a heap block was written to after a library freed it", *address},
         everything, -1);
  }
  if (ledger::outstanding() > 0) {
    state.outcome.must_restart = true;
    fail({Kind::leak, "deleter-never-called",
          "a DLPack deleter was never called, though every holder is gone"},
         everything, -1);
  }
  // The same check, so that minimising can try our own producer and blame the consumer alone.
  if (survivors > 0) {
    state.outcome.must_restart = true;
    fail({Kind::leak, "deleter-never-called",
          "an array is kept from its collector, though every holder is gone"},
         everything, -1);
  }
  if (drift != 0) {
    fail({Kind::refcount, "hook-refcount",
          text("a callback that was handed to a library {} {} reference(s)",
               drift < 0 ? "lost" : "kept", std::abs(drift))},
         everything, -1);
  }
}

}  // namespace tensorsan
