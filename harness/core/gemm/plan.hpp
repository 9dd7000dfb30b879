#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/gemm/conventions.hpp"
#include "core/gemm/product.hpp"
#include "core/program/product_operation.hpp"
#include "core/program/program.hpp"

namespace tensorsan::gemm {

enum Role { kA, kB, kC };

// The most memory, gaps included, that one operand may reach over.
inline constexpr int64_t kWidestOperand = int64_t{40} << 30;

// From this call on the operands hold other values, which shows what a library kept of them.
inline constexpr int kFirstChangedCall = 3;

// What a `multiply` step means for one back end. Its operands have no memory yet.
struct Plan {
  Product product;
  const Routine* routine;
  const DType* dtype;
  std::string name;                // As the library calls the routine, such as "zgemv".
  std::array<int64_t, 3> offsets;  // Bytes between each operand and its guard page.
  bool guards_before;
  bool factors_are_unread;
  int calls;
  int fill;

  const Matrix& matrix(Role role) const;
  Matrix& matrix(Role role);
  Structure structure_of(Role role) const;
  // In Form::own_square, B is a view of A.
  bool has_memory(Role role) const { return role != kB || routine->form != Form::own_square; }
  std::string_view name_of(Role role) const;
  // The circumstances that a simpler step would not have.
  std::vector<std::string_view> traits() const;
};

// Types in which only sums of a few small terms are exact.
inline bool is_narrow(const DType& dtype) { return dtype.size <= 2; }

// Nothing if it is too large to try.
std::optional<Plan> plan_for(const Step& step, const Conventions& conventions);

}  // namespace tensorsan::gemm
