#pragma once

#include <optional>
#include <string>

#include "core/messages/failure.hpp"
#include "worker/gemm/backend.hpp"
#include "worker/gemm/reference.hpp"

namespace tensorsan::gemm {

struct Objection {
  Kind kind;
  const char* check;
  std::array<char, 200> title;      // Not on the heap, because a signal handler may fill it.
  std::array<char, 16> trait = {};  // Where it strayed, such as "past-b"; or empty.
};

struct Verdict {
  std::optional<Objection> objection;
  std::string refusal;
};

// Runs products on guarded operands, and judges them.
class Trial {
 public:
  // A set bit in `spared` moves that Role away from its guard page.
  Verdict run(Backend& backend, Plan& plan, unsigned spared = 0);
  // What a fault at `address` means, if it concerns the running product. Safe in a signal handler.
  std::optional<Objection> explain_fault(uintptr_t address, bool is_write) const;

 private:
  void fill_operands(const Plan& plan);
  Verdict call_and_judge(Backend& backend, int call);
  Objection stray_access(Role role, int64_t offset, bool is_write) const;

  std::array<Operand, 3> operands_ = {Operand(kA), Operand(kB), Operand(kC)};
  Reference reference_ = {operands_[kA], operands_[kB], operands_[kC]};
  const Plan* running_ = nullptr;
};

}  // namespace tensorsan::gemm
