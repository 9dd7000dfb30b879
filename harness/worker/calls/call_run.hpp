#pragma once

#include <map>
#include <set>

#include "core/calls/comparison.hpp"
#include "worker/calls/recordings.hpp"
#include "worker/memory/backtrace.hpp"

namespace tensorsan::calls {

// What the steps of one run of a program share: how they are to run, and what they gave.
struct CallRun {
  const LoadedRecording& recording;
  // Whether what the callee allocates is guarded and filled. That costs microseconds a block.
  bool guards_heap = true;
  bool reads_outputs = true;
  // If not 0, floating-point inputs move by a few units in the last place.
  uint64_t nudge_seed = 0;
  std::set<int> passed_as_bytes = {};  // The handles of NumPy inputs.
  int watched_call = kNoHandle;  // The call, by its result, whose readers of inputs are wanted.

  bool is_in_order = true;
  Outcomes outcomes = {};
  std::vector<Backtrace> readers = {};
  // The recording's pickled objects. Each thread has copies of its own.
  std::map<Thread, std::vector<py::Ref>> objects = {};
  int last_change = -1;          // The last step that may have written to a result.
  int last_unrelated_call = -1;  // The last call that was given nothing which an earlier one had.
};

}  // namespace tensorsan::calls
