#pragma once

#include <map>
#include <string>

#include "bridges/product.hpp"
#include "program/runtime_info.hpp"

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

class Backend {
 public:
  virtual ~Backend() = default;

  // Returns an empty string, or why the library declined. The operands lie between guard pages,
  // and the factors are read-only.
  virtual std::string multiply(const Product& product) = 0;

  // `abilities` names its routines, and holds "quick" if it may be given large products.
  RuntimeInfo info;
  Conventions conventions;
  std::string version;
  std::string kernel_owner;  // Whose kernel families apply: see kernel_families.hpp.
  std::string kernels;       // The family that is really in use.
};

}  // namespace tensorsan::gemm
