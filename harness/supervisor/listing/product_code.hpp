#pragma once

#include "core/messages/messages.hpp"
#include "supervisor/listing/listing.hpp"
#include "supervisor/listing/product_calls.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan::exporting {

// A `multiply` step as source code: C++, or Python for the back ends that live there.
class ProductCode {
 public:
  // Throws Unsupported.
  ProductCode(const Step& step, const Setup& setup, const Hello& environment);

  const gemm::Plan& plan() const { return plan_; }
  bool is_python() const { return backend_ == "numpy" || backend_ == "torch"; }

  // The operands, the call and a check of the result.
  Lines python_body() const;
  ProductCall cpp_call(bool checks_result) const;
  // Without the check it is far shorter, and still shows an access past an operand.
  Lines cpp_body(bool checks_result, const ProductCall& call) const;
  std::string element_type() const;

  // The operands and the call.
  Listing listing(int step) const;

 private:
  std::string backend_;
  std::string kernels_;
  std::optional<BlasFile> blas_;
  gemm::Plan plan_;
};

}  // namespace tensorsan::exporting
