#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "core/messages/step_results.hpp"
#include "core/program/program.hpp"

namespace tensorsan {

inline constexpr size_t kLongestFuzzInput = 16384;

struct RecordedSwitch {
  int step;
  Switch change;
};

// What a worker is doing, in memory shared with the supervisor so that it outlasts a crash.
struct Progress {
  std::atomic<uint64_t> heartbeat;
  std::atomic<uint64_t> program;     // The index of the generated program that is running.
  std::atomic<uint64_t> steps;       // Checked steps; reruns for the leak meter are not counted.
  std::atomic<uint64_t> digest;      // The sum of the generated programs' hashes.
  std::atomic<bool> has_shown_leak;  // From the supervisor: a drift needs no long proof now.
  std::atomic<bool> deadlocked;
  int step;
  std::array<char, 1024> blame;  // A signature without its check.
  int switch_count;
  std::array<RecordedSwitch, 2048> switches;
  std::array<char, 2 * kLongestFuzzInput> input;  // The fuzzed program that is running.

  StepLog step_log;

  void set_input(std::string_view listing);
  // `program` with the switches that were taken written out, so that no seed is needed.
  Program with_switches(Program ran) const;
};

std::shared_ptr<Progress> map_progress(int descriptor);

}  // namespace tensorsan
