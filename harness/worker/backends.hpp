#pragma once

#include "worker/stage.hpp"

namespace tensorsan {

// Loads the GEMM back ends that the loader's request names. Throws InputError.
void load_backends(Stage& stage, const py::Ref& loader, Hello& hello);

}  // namespace tensorsan
