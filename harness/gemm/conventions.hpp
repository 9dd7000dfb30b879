#pragma once

#include "gemm/backend.hpp"

namespace tensorsan::gemm {

// For one of kTensorBackends. A BLAS's depend on the library.
inline Conventions conventions_of(std::string_view backend) {
  Conventions conventions;
  conventions.any_strides = conventions.row_major = backend != "eigen";
  conventions.negative_strides = backend == "numpy";
  conventions.conjugates = backend == "torch" || backend == "aten";
  conventions.names = {{"gram", "matmul"}, {"inner", backend == "numpy" ? "matmul" : "dot"}};
  if (backend == "numpy") conventions.names.insert({{"mv", "matmul"}, {"mm", "dot"}});
  return conventions;
}

}  // namespace tensorsan::gemm
