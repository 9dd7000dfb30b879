#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/gemm/operand.hpp"

namespace tensorsan::gemm {

// Checks a product in quadratic time, by multiplying both sides with one vector (Freivalds). All
// numbers are small and whole, so the sides must be equal to the last bit.
class Reference {
 public:
  Reference(const Operand& a, const Operand& b, Operand& c) : a_(a), b_(b), c_(c) {}

  // Call it once the operands are filled, before the library runs.
  void expect(const Plan& plan);
  // A phrase on the first wrong element, or nothing. If there is one, C is filled anew.
  std::optional<std::string> difference();

 private:
  struct Vector {
    std::array<std::vector<double>, 2> parts;  // Real and imaginary.
    void clear(int64_t size, bool is_complex);
  };
  struct Factor {
    Matrix matrix;
    Structure structure;
  };

  Factor factor(Role role) const;
  Factor left() const { return factor(plan_->product.a_on_right ? kB : kA); }
  Factor right() const { return factor(plan_->product.a_on_right ? kA : kB); }
  void add_product(const Factor& factor, int64_t batch, const Vector& x, Vector& y,
                   int64_t at) const;
  void apply_result(Vector& y) const;
  std::string describe_row(int64_t batch, int64_t row);

  const Operand& a_;
  const Operand& b_;
  Operand& c_;
  const Plan* plan_ = nullptr;
  bool is_complex_ = false;
  Vector weights_, inner_, expected_, actual_;
};

}  // namespace tensorsan::gemm
