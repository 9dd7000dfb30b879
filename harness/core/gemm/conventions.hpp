#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tensorsan::gemm {

// Which operands a back end takes. A step's other arguments are ignored for it.
struct Conventions {
  bool any_strides = false;  // Or else BLAS's: leading dimensions, and increments for vectors.
  bool negative_strides = true;
  bool conjugates = true;
  bool row_major = true;
  bool skips_factors_if_alpha_is_zero = false;
  bool aligns_complex_as_real = false;
  int64_t longest_stride = INT64_MAX;
  // What the library calls a routine, where several of ours are one function of its own.
  std::map<std::string, std::string, std::less<>> names;
};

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
