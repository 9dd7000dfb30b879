#pragma once

#include "worker/executor/worker_state.hpp"

namespace tensorsan {

// Loads the GEMM back ends that the loader's request names. Throws InputError.
void load_backends(WorkerState& state, const py::Ref& loader, Hello& hello);

}  // namespace tensorsan
