#include <cstring>

#include "oracle/heap.hpp"
#include "support/format.hpp"
#include "worker/execution.hpp"
#include "worker/hooks.hpp"

namespace tensorsan {

Turn::Turn(Execution& in, const Step& run, int at)
    : execution(in),
      stage(in.stage),
      step(run),
      index(at),
      outer_(std::exchange(points::position(), &position)) {
  position.step = at;
  position.thread = run.thread;
  position.collect_in = run.collect_at;
}

Turn::~Turn() {
  points::position() = outer_;
  if (outer_ != nullptr) heap::set_step(outer_->step);
}

void Turn::require(const Runtime& runtime, std::string_view ability) const {
  if (!runtime.info.can(ability)) throw Skip{"its runtime lacks the operation"};
}

const TensorView& Turn::usable_view() const {
  require(*operand().runtime, step.name());
  if (operand().view() == nullptr || operand().unreadable) throw Skip{"its memory cannot be seen"};
  return *operand().view();
}

Runtime& Turn::named_runtime() const {
  Runtime* runtime = stage.find_runtime(step.runtime);
  if (runtime == nullptr) throw Skip{"its runtime is not loaded"};
  return *runtime;
}

void Turn::accuse(const Runtime& runtime, std::string_view action, std::string_view route) {
  // What failed would be our own glue as often as the library behind it.
  if (fail_at > 0 && runtime.info.can("is_bridge")) throw Skip{"it goes through a bridge of ours"};
  blame.add_site(stage.site(runtime, action, route));
  constexpr size_t kUsualMost = 3;
  tallies.reserve(kUsualMost);
  tallies.push_back(&stage.tally(runtime, action, route));
}

void Turn::accuse_links(const Handle& handle) {
  for (const Link& link : handle.heritage.links) {
    blame.add_site(link.exporter);
    blame.add_site(link.importer);
  }
}

void Turn::add_traits_of(const Handle& handle) {
  if (handle.view() != nullptr) handle.view()->add_traits(blame.traits);
  for (const std::string_view quirk : handle.heritage.quirks) blame.add_trait(quirk);
}

Handle& Turn::make(Held held, Runtime* runtime, Heritage heritage) {
  result = std::make_shared<Handle>();
  result->held = std::move(held);
  result->sort = step.operation->result;
  result->runtime = runtime;
  result->heritage = std::move(heritage);
  if (result->heritage.origin < 0) result->heritage.origin = index;
  if (result->held == nullptr) throw Skip{"it gave nothing"};
  if (const auto address = uintptr_t(result->held->python()); address != 0) {
    result->object_memory.emplace(Span{address, address + 1});
  }
  return *result;
}

void Turn::publish_blame() {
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
    if (published_.size() >= stage.progress->blame.size()) published_ = "[] []";
    position.blame = published_.c_str();
  }
  std::memcpy(stage.progress->blame.data(), published_.c_str(), published_.size() + 1);
  stage.progress->step = index;
  heap::set_step(index);
}

Turn::InLibrary::InLibrary(Turn& turn, bool may_starve) : turn_(turn) {
  turn.publish_blame();
  turn.stage.progress->heartbeat.fetch_add(1, std::memory_order_relaxed);
  turn.execution.model_lock.unlock();
  turn.position.fail_in = may_starve ? turn.fail_at : 0;
  turn.position.in_library = true;
}

Turn::InLibrary::~InLibrary() {
  turn_.position.in_library = false;
  if (turn_.position.has_collected) await_injected_collection();
  turn_.execution.model_lock.lock();
}

}  // namespace tensorsan
