#pragma once

#include <memory>

#include "worker/gemm/backend.hpp"

namespace tensorsan::gemm {

// Throws InputError if the file is no BLAS.
std::unique_ptr<Backend> make_blas_backend(const std::string& path, const std::string& family);

}  // namespace tensorsan::gemm
