#include "worker/agent/heap_faults.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "worker/agent/blocks.hpp"
#include "worker/agent/exports.hpp"
#include "worker/agent/faults.hpp"
#include "worker/agent/frees.hpp"
#include "worker/memory/guarded_heap/blocks.hpp"

namespace tensorsan::hunt {
namespace {

using guarded_heap::Misuse;
using guarded_heap::Origin;

constexpr std::chrono::milliseconds kLongestOverrun(200);

struct Overrun {
  Failure failure;
  Misuse first;
};
std::atomic<Overrun*> overrun = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local bool is_overrunning = false;

Failure failure_for(const Misuse& misuse, Place last) {
  const blocks::Block& block = misuse.block;
  Failure failure = {misuse.kind, {misuse.check, {}, {}}, misuse.title.data()};
  if (block.origin == Origin::julia_data) failure.signature.traits.insert(kInJuliaArray);
  const auto add = [&](const Moment& moment, const char* what) {
    if (Place place = moment.as_place(what); !place.stack.empty()) failure.places.push_back(place);
  };
  add(blocks::making_of(block), "made");
  if (block.is_freed) {
    add(frees::moment_of(block.span.begin),
        block.origin == Origin::julia_data ? "collected" : "freed");
  }
  failure.places.push_back(std::move(last));
  return failure;
}

}  // namespace

void report_misuse(const Misuse& misuse) {
  if (is_failing()) return;
  const bool is_bad_free = misuse.kind == Kind::double_free;
  Failure failure = failure_for(misuse, this_place(is_bad_free ? "freed again" : "noticed"));
  if (!is_bad_free) {
    failure.access = Access::write;
    failure.signature.traits.insert(kNoticedLater);
    if (misuse.address < misuse.block.span.begin) failure.signature.traits.insert(kBeforeBlock);
  }
  report(std::move(failure));
}

void report_guard_fault(const Misuse& misuse, Access access) {
  // The ledger knows more about a DLPack struct than the heap does.
  const bool is_excused_struct = misuse.block.is_freed && exports::report_use_of(misuse.block.span);
  Failure failure = failure_for(misuse, this_place("used"));
  failure.access = access;
  if ((is_excused_struct || is_excused(failure)) && guarded_heap::lift_guard(misuse.address))
    return;
  const bool runs_past_end = misuse.kind == Kind::out_of_bounds && access == Access::write &&
                             !misuse.block.is_freed && misuse.address >= misuse.block.span.end;
  if (!runs_past_end || plan().stops_in_debugger || is_failing() ||
      !guarded_heap::lift_guard(misuse.address)) {
    fail(std::move(failure));
  }
  write({.failure = failure});
  overrun = new Overrun{std::move(failure), misuse};
  // Its thread's next free ends it sooner, as a rule.
  std::thread([] {
    std::this_thread::sleep_for(kLongestOverrun);
    end_overrun();
  }).detach();
}

void resume_overrun() { is_overrunning = overrun != nullptr; }

bool is_in_overrun() { return is_overrunning; }

void end_overrun() {
  const bool was_overrunning = std::exchange(is_overrunning, false);
  Overrun* ended = overrun.exchange(nullptr);
  if (ended == nullptr) {
    if (was_overrunning) await_the_end();
    return;
  }
  const uintptr_t first = ended->first.address;
  const uintptr_t last = guarded_heap::furthest_write(first).value_or(first);
  ended->failure.title =
      guarded_heap::out_of_bounds(ended->first.block, last + 1, Access::write).title.data();
  constexpr size_t kLastBytes = 64;
  if (last % getpagesize() >= getpagesize() - kLastBytes) ended->failure.title += ", or further";
  fail(ended->failure);
}

}  // namespace tensorsan::hunt
