#include <algorithm>
#include <filesystem>
#include <mutex>
#include <thread>

#include "worker/executor/faults.hpp"
#include "worker/executor/steps/steps.hpp"
#include "worker/oracles/oracle.hpp"
#include "worker/protocols/protocol.hpp"

namespace tensorsan {
namespace {

bool has_other_threads() {
  using Tasks = std::filesystem::directory_iterator;
  return std::distance(Tasks("/proc/self/task"), Tasks()) > 1;
}

bool free_one_unreleasable_export() {
  return std::ranges::any_of(all_protocols(), &Protocol::free_unreleasable);
}

}  // namespace

void Execution::tear_down() {
  static const Step drop(Op::drop);
  const std::scoped_lock locked(model_lock_);
  disable_callbacks();
  while (!handles_.empty()) {
    StepContext context(*this, drop, -1);
    release(context, take(handles_.begin()->first), DropMode::plain);
    audit(context);
  }
  StepContext context(*this, drop, -1);
  // A library that lets go on its own thread may crash here, with no garbage to blame.
  context.blame = blame_of_garbage_.sites.empty() ? blame_of_all_steps_ : blame_of_garbage_;
  context.call([&] { failed_results_.clear(); });
  // No outcome can be sent any more, so this is reported as a crash is.
  if (state_.supervisor.was_taken_away())
    die_of(Kind::crash, "closed-descriptors",
           "a library closed file descriptors that it does not own");
  const AtEnd end = wait_for_releases(context);
  for (const Oracle* oracle : all_oracles()) {
    const auto violation = oracle->at_end(end);
    if (!violation) continue;
    fail(*violation, blame_of_all_steps_, -1);
    // Even behind another failure: the next program would be blamed for what is still held.
    if (violation->kind == Kind::leak) state_.outcome.must_restart = true;
  }
}

// Returns how many arrays a runtime's own collector could not free.
size_t Execution::collect_everything(StepContext& context, bool thorough) {
  context.call([&] {
    for (const auto& runtime : state_.runtimes) runtime->settle();
    py::support("sweep")();
  });
  Collector* collector = state_.collector();
  const bool is_in_use = collector != nullptr && collector->is_in_use();
  return is_in_use ? collect_remains(context, *collector, thorough) : 0;
}

// Some libraries let go on a thread of their own, a moment later.
AtEnd Execution::wait_for_releases(StepContext& context) {
  constexpr int kWaits = 12;
  AtEnd end;
  for (int wait = 0; wait <= kWaits; ++wait) {
    const bool thorough = purpose_ == Purpose::measuring_leaks || end.callback_references > 0;
    do {
      end.uncollected_arrays = collect_everything(context, thorough);
    } while (context.call(free_one_unreleasable_export));
    if (watches_callbacks_) {
      end.callback_references =
          context.call([] { return py::support("take_imbalance")().integer(); });
    }
    if (unreleased_exports() + end.uncollected_arrays == 0 && end.callback_references <= 0) break;
    if (wait > 0 && !has_other_threads()) break;
    context.call([&] {
      const py::WithoutGil unlocked;
      std::this_thread::sleep_for(std::chrono::microseconds(25 << wait));
    });
  }
  if (Collector* collector = state_.collector(); collector != nullptr && collector->is_in_use()) {
    collector->end_program();
  }
  return end;
}

}  // namespace tensorsan
