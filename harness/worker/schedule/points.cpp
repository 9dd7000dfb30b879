#include "worker/schedule/points.hpp"

#include <utility>

namespace tensorsan::points {
namespace {

// Initial-exec, because the other models may allocate, and allocator hooks read this.
[[gnu::tls_model("initial-exec")]] thread_local Position* current = nullptr;
Interpreter python = {[] { return false; }, [] {}, false};
Waiter waiting = [](const std::function<void()>& wait) { wait(); };

// With the GIL held, only code that may call Python can start a collection. Without it another
// thread could, unless it had to wait for one of our locks.
bool could_collect(const Position& here, Kind kind) {
  if (here.locks_held > 0) return false;
  return kind == Kind::deleter || kind == Kind::callback || !python.holds_gil();
}

}  // namespace

Position*& position() { return current; }

void connect(const Interpreter& interpreter) { python = interpreter; }

void wait_through(Waiter waiter) { waiting = waiter; }

void reach(Kind kind, Need need) {
  Position* here = current;
  if (here == nullptr || !here->in_library) return;
  ++here->passed;
  if (here->collect_in == 0 && here->scheduler == nullptr) return;
  const Suspended ours;
  if (here->scheduler != nullptr) {
    const bool holds_gil = python.has_gil && python.holds_gil();
    need.gil = need.gil && python.has_gil && !holds_gil;
    const auto yield = [&] {
      here->scheduler->yield(here->thread, here->step, here->passed, need, holds_gil);
    };
    // By reference, since an allocation here would be made inside an allocator's hook.
    waiting(std::cref(yield));
  } else if (could_collect(*here, kind) && --here->collect_in == 0) {
    here->has_collected = true;
    waiting(python.collect);
  }
}

bool allocation_fails(bool (*is_fair)()) {
  Position* here = current;
  if (here == nullptr || !here->in_library || here->fail_in == 0) return false;
  if (--here->fail_in > 0) return false;
  here->has_failed = true;
  return is_fair == nullptr || is_fair();
}

Suspended::Suspended()
    : was_in_library_(current != nullptr && std::exchange(current->in_library, false)) {}

Suspended::~Suspended() {
  if (was_in_library_) current->in_library = true;
}

}  // namespace tensorsan::points
