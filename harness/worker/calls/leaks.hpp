#pragma once

#include "worker/calls/judge.hpp"
#include "worker/oracles/leak_meter.hpp"

namespace tensorsan::calls {

// Watches what a run of a program of calls leaves behind. Make it before the run.
class LeakCheck {
 public:
  // Counting the ordinary heap, which holds Python's objects, costs as much as several calls.
  explicit LeakCheck(bool counts_ordinary_heap);

  // After the run. A leak must show in every one of many more runs, and unless `is_trusted` it must
  // go on for longer than a cache would. With `finds_origin`, the failure says what was allocated.
  std::optional<Failure> finish(const Program& program, const LoadedRecording& recording,
                                const RunOnce& run, bool is_trusted, bool finds_origin) const;

 private:
  void take(Readings& readings) const;

  bool counts_ordinary_heap_;
  Readings before_;
};

}  // namespace tensorsan::calls
