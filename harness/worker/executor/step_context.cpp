#include "worker/executor/step_context.hpp"

#include <cstring>

#include "core/support/format.hpp"
#include "worker/executor/hooks/hooks.hpp"
#include "worker/memory/heap.hpp"
#include "worker/oracles/results.hpp"
#include "worker/transcript/transcript.hpp"

namespace tensorsan {

StepContext::StepContext(Execution& in, const Step& run, int at)
    : execution(in),
      state(in.state_),
      step(run),
      index(at),
      outer_(std::exchange(points::position(), &position)) {
  position.step = at;
  position.thread = run.thread;
  position.collect_in = run.collect_at;
}

StepContext::~StepContext() {
  points::position() = outer_;
  if (outer_ != nullptr) heap::set_step(outer_->step);
}

void StepContext::require(const Runtime& runtime, std::string_view ability) const {
  if (!runtime.info.can(ability)) throw Skip{"its runtime lacks the operation"};
}

const TensorView& StepContext::usable_view() const {
  require(*operand().runtime, step.name());
  if (operand().view() == nullptr || operand().unreadable)
    throw Skip{"the address of its elements is unknown"};
  return *operand().view();
}

Runtime& StepContext::named_runtime() const {
  Runtime* runtime = state.find_runtime(step.runtime);
  if (runtime == nullptr) throw Skip{"its runtime is not loaded"};
  return *runtime;
}

void StepContext::blame_on(const Runtime& runtime, std::string_view action,
                           std::string_view route) {
  // What failed would be our own glue as often as the library behind it.
  if (fail_at > 0 && runtime.info.can("is_bridge"))
    throw Skip{"allocations are not failed in tensorsan's own bridges"};
  blame.add_site(state.site(runtime, action, route));
  constexpr size_t kUsualMost = 3;
  tallies.reserve(kUsualMost);
  tallies.push_back(&state.tally(runtime, action, route));
}

void StepContext::blame_on_exchanges(const Handle& handle) {
  for (const Link& link : handle.provenance.links) {
    blame.add_site(link.exporter);
    blame.add_site(link.importer);
  }
}

void StepContext::add_traits_of(const Handle& handle) {
  if (handle.view() != nullptr) handle.view()->add_traits(blame.traits);
  for (const std::string_view quirk : handle.provenance.quirks) blame.add_trait(quirk);
}

Handle& StepContext::make(Held held, Runtime* runtime, Provenance provenance) {
  result = std::make_shared<Handle>();
  result->held = std::move(held);
  result->sort = step.operation->result;
  result->runtime = runtime;
  result->provenance = std::move(provenance);
  if (result->provenance.origin < 0) result->provenance.origin = index;
  if (result->held == nullptr) throw Skip{"the runtime returned None"};
  transcript::note_result(*result->held, runtime, result->sort);
  if (const auto address = uintptr_t(result->held->python()); address != 0) {
    result->object_memory.emplace(Span{address, address + 1});
  }
  return *result;
}

// A leak in such an export would be put down to every step that makes a tensor.
bool StepContext::skips_locating() const {
  return result->runtime->is_located_by_export &&
         execution.purpose_ == Execution::Purpose::measuring_leaks;
}

void StepContext::observe_result() {
  Handle& handle = *result;
  if (handle.provenance.has_nulls || skips_locating()) return;
  const auto view = call([&] {
    if (PyObject* object = handle.held->python(); object != nullptr && !position.scheduler) {
      const py::Gil gil;
      state.watch_type_of(object);
    }
    return handle.held->describe();
  });
  if (view) start_shadow(handle, *view);
}

void StepContext::publish_blame() {
  if (const size_t count = blame.sites.size() + blame.traits.size(); count != published_count_) {
    published_count_ = count;
    // In one allocation: this runs at every step.
    constexpr size_t kUsualLength = 200;
    published_.reserve(kUsualLength);
    published_.clear();
    const auto add = [&](const auto& words, std::string_view opening) {
      published_ += opening;
      for (const std::string_view word : words) (published_ += word) += ' ';
      if (!words.empty()) published_.pop_back();
      published_ += ']';
    };
    add(blame.sites, "[");
    add(blame.traits, " [");
    if (published_.size() >= state.progress->blame.size()) published_ = "[] []";
    position.blame = published_.c_str();
  }
  std::memcpy(state.progress->blame.data(), published_.c_str(), published_.size() + 1);
  state.progress->step = index;
  heap::set_step(index);
}

StepContext::InLibrary::InLibrary(StepContext& context, bool may_fail_allocation)
    : context_(context) {
  context.publish_blame();
  context.state.progress->heartbeat.fetch_add(1, std::memory_order_relaxed);
  context.execution.model_lock_.unlock();
  context.position.fail_in = may_fail_allocation ? context.fail_at : 0;
  context.position.in_library = true;
}

StepContext::InLibrary::~InLibrary() {
  context_.position.in_library = false;
  if (context_.position.has_collected) await_injected_collection();
  context_.execution.model_lock_.lock();
}

}  // namespace tensorsan
