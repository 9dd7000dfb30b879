#pragma once

#include <memory>

#include "worker/cpython/python.hpp"
#include "worker/gemm/backend.hpp"

namespace tensorsan {

// A GEMM back end that tensorsan/_products.py describes. Throws a Refusal if it cannot be loaded.
std::unique_ptr<gemm::Backend> make_tensor_backend(const std::string& name, const py::Ref& bridges,
                                                   const std::string& family);

}  // namespace tensorsan
