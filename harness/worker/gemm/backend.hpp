#pragma once

#include <string>

#include "core/gemm/conventions.hpp"
#include "core/gemm/product.hpp"
#include "core/program/runtime_info.hpp"

namespace tensorsan::gemm {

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
