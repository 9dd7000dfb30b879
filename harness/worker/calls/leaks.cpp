#include "worker/calls/leaks.hpp"

#include <algorithm>

#include "core/calls/changes.hpp"
#include "core/calls/steps.hpp"
#include "core/support/format.hpp"
#include "worker/calls/inputs.hpp"
#include "worker/memory/guarded_heap.hpp"
#include "worker/memory/heap.hpp"
#include "worker/memory/sanitizer.hpp"

namespace tensorsan::calls {
namespace {

// The last one that drifts is reported, and it explains those before it.
enum Counter { kOrdinaryHeap, kLibraryBlocks, kInputs, kCounters };

std::string title_of(const Drift& drift, bool raises) {
  const char* when = raises ? "each time it raises" : "each time it is called";
  if (drift.counter == kInputs)
    return text("it keeps a reference to an argument {}, which is then never freed", when);
  const bool in_bytes = drift.counter == kOrdinaryHeap && sanitizer::active() == Sanitizer::none;
  return text("it leaks {} {} {}", drift.per_run, in_bytes ? "bytes" : "heap block(s)", when);
}

}  // namespace

LeakCheck::LeakCheck(bool counts_ordinary_heap)
    : counts_ordinary_heap_(counts_ordinary_heap), before_(kCounters) {
  take(before_);
}

void LeakCheck::take(Readings& readings) const {
  // CPython's method cache keeps thousands of the names that C code looked up.
  if (counts_ordinary_heap_) PyType_ClearCache();
  readings[kOrdinaryHeap] = counts_ordinary_heap_ ? heap::in_use() : 0;
  readings[kLibraryBlocks] = guarded_heap::statistics().live_blocks;
  readings[kInputs] = live_input_blocks();
}

std::optional<Failure> LeakCheck::finish(const Program& program, const LoadedRecording& recording,
                                         const RunOnce& run, bool is_trusted,
                                         bool finds_origin) const {
  Readings total(kCounters);
  Readings start(kCounters);
  Readings end(kCounters);
  take(total);
  int raising_call = kNoHandle;
  // Only what changes inside a run counts, so that the meter's own lists do not.
  const std::function<Readings()> rerun = [&] {
    take(start);
    {
      CallRun again = {.recording = recording, .reads_outputs = false};
      run(program, again, Threads::in_order);
      for (const auto& [handle, outcome] : again.outcomes)
        raising_call = outcome.raised ? handle : raising_call;
    }
    take(end);
    for (size_t i = 0; i < total.size(); ++i) total[i] += end[i] - start[i];
    return total;
  };
  const auto drift = find_steady_drift(before_, total, rerun);
  if (!drift || drift->per_run < 0 || (!is_trusted && !outlasts_caches(drift->counter, rerun)))
    return std::nullopt;

  const Step& call =
      raising_call != kNoHandle
          ? *maker_of(program, raising_call)
          : *std::ranges::find_if(program.steps.rbegin(), program.steps.rend(), is_call);
  const bool of_input = drift->counter == kInputs;
  Failure failure = {
      of_input ? Kind::refcount : Kind::leak,
      {of_input ? "references-drift" : "heap-grows", {recording.sites[call_index_of(call)]}, {}},
      title_of(*drift, raising_call != kNoHandle),
      int(&call - program.steps.data())};
  if (raising_call != kNoHandle) failure.signature.traits.emplace(kRaisesTrait);
  if (finds_origin && drift->counter == kLibraryBlocks) {
    heap::record_history(true);
    const size_t first = heap::history_length();
    rerun();
    const size_t last = heap::history_length();
    rerun();
    heap::record_history(false);
    if (const auto made = heap::first_survivor(first, last))
      failure.places.emplace_back(Role::made, made->step, made->stack.frames());
  }
  return failure;
}

}  // namespace tensorsan::calls
