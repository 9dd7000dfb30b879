#pragma once

#include <memory>

#include "worker/gemm/backend.hpp"

namespace tensorsan {

// Loads cuBLAS without starting CUDA. Throws InputError.
std::unique_ptr<gemm::Backend> make_cublas_backend();
// Call in each worker once its device is open. It does nothing unless that back end was made.
void start_cublas();

}  // namespace tensorsan
