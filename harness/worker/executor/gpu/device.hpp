#pragma once

#include "worker/executor/worker_state.hpp"

// A worker's GPU, from its start to its end.
namespace tensorsan {

// Call once the adapters are loaded. It does nothing unless the supervisor asked for the GPU.
void add_device_runtime(WorkerState& state);
bool has_device();
// Call in each forked worker, before its first program.
void start_device();
// Waits until the device is idle. After a fault it is unusable, so the process reports and ends.
void drain_device();

}  // namespace tensorsan
