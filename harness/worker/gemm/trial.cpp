#include "worker/gemm/trial.hpp"

#include <cinttypes>
#include <cstdio>

namespace tensorsan::gemm {
namespace {

template <size_t N, typename... Arguments>
void print_to(std::array<char, N>& line, const char* pattern, Arguments... arguments) {
  std::snprintf(line.data(), N, pattern, arguments...);
}

}  // namespace

Verdict Trial::run(Backend& backend, Plan& plan, unsigned spared) {
  for (const Role role : {kA, kB, kC}) {
    if (!plan.has_memory(role)) {
      plan.product.b.data = plan.product.a.data;
    } else if (!operands_[role].place(plan, (spared >> role & 1) != 0)) {
      return {{}, "its elements are too scattered"};
    }
  }
  fill_operands(plan);
  running_ = &plan;
  Verdict verdict = call_and_judge(backend, 1);
  for (int call = 2; call <= plan.calls && !verdict.objection && verdict.refusal.empty(); ++call) {
    if (call == kFirstChangedCall) {
      ++plan.fill;
      fill_operands(plan);
    } else {
      operands_[kC].fill();
    }
    verdict = call_and_judge(backend, call);
  }
  running_ = nullptr;
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role)) operands_[role].finish();
  }
  return verdict;
}

void Trial::fill_operands(const Plan& plan) {
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role)) operands_[role].fill();
  }
  reference_.expect(plan);
}

Verdict Trial::call_and_judge(Backend& backend, int call) {
  if (std::string refusal = backend.multiply(running_->product); !refusal.empty()) {
    return {{}, std::move(refusal)};
  }
  if (const auto wrong = reference_.difference()) {
    Objection objection = {Kind::wrong_value, call == 1 ? "wrong-product" : "unrepeatable", {}};
    print_to(objection.title, "%s %s: %s", running_->name.c_str(),
             call == 1 ? "gave a wrong result"
             : call < kFirstChangedCall
                 ? "was right at first, but not on a repeat"
                 : "was right at first, but not on new values in the same place",
             wrong->c_str());
    return {objection, {}};
  }
  if (const auto offset = operands_[kC].find_stray_write())
    return {stray_access(kC, *offset, true), {}};
  return {};
}

Objection Trial::stray_access(Role role, int64_t offset, bool is_write) const {
  const std::string name(running_->name_of(role));  // Short enough to need no allocation.
  const int64_t size = operands_[role].size();
  const char letter = "abc"[role];
  Objection objection = {Kind::out_of_bounds, is_write ? "writes-outside" : "reads-outside", {}};
  if (offset >= 0 && offset < size) {
    if (role != kC) objection = {Kind::protocol, "writes-input", {}};
    print_to(objection.title,
             role == kC ? "%s wrote between the elements of %s, at byte %" PRId64
                        : "%s wrote to its input %s, at byte %" PRId64,
             running_->name.c_str(), name.c_str(), offset);
    print_to(objection.trait, "within-%c", letter);
    return objection;
  }
  // Only the first bad byte is known, but a kernel takes whole numbers.
  const DType& dtype = *running_->dtype;
  const int64_t unit = dtype.encoding == Encoding::complex ? dtype.size / 2 : dtype.size;
  const int64_t distance = ((offset < 0 ? -offset : offset - size + 1) + unit - 1) / unit * unit;
  if (distance > operands_[role].reach()) {
    objection.check = "wild-access";
    print_to(objection.title, "%s %s far outside its operands", running_->name.c_str(),
             is_write ? "wrote" : "read");
    return objection;
  }
  print_to(objection.title, "%s %s at least %" PRId64 " bytes %s of %s", running_->name.c_str(),
           is_write ? "wrote" : "read", distance, offset < 0 ? "before the start" : "past the end",
           name.c_str());
  print_to(objection.trait, "%s-%c", offset < 0 ? "before" : "past", letter);
  return objection;
}

std::optional<Objection> Trial::explain_fault(uintptr_t address, bool is_write) const {
  for (const Role role : {kA, kB, kC}) {
    if (running_ == nullptr || !running_->has_memory(role)) continue;
    if (const auto offset = operands_[role].locate(address))
      return stray_access(role, *offset, is_write);
  }
  return std::nullopt;
}

}  // namespace tensorsan::gemm
