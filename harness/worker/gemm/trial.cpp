#include "worker/gemm/trial.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "core/support/clock.hpp"

namespace tensorsan::gemm {
namespace {

template <size_t N, typename... Arguments>
void print_to(std::array<char, N>& line, const char* pattern, Arguments... arguments) {
  std::snprintf(line.data(), N, pattern, arguments...);
}

}  // namespace

Verdict Trial::run(Backend& backend, Plan& plan, unsigned spared) {
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role) && !operands_[role].place(plan, (spared >> role & 1) != 0))
      return {{}, "its elements are too scattered", nullptr, 0, false};
  }
  if (plan.routine->form == Form::own_square) plan.product.b.data = plan.product.a.data;
  if (plan.aliased) plan.matrix(*plan.aliased).data = plan.product.c.data;
  fill_operands(plan, true);
  backend_ = &backend;
  running_ = &plan;
  Verdict verdict = call_and_judge(1);
  const double seconds = verdict.seconds;
  for (int call = 2; call <= plan.calls && !verdict.objection && verdict.refusal.empty(); ++call) {
    if (call == kFirstChangedCall) ++plan.fill;
    fill_operands(plan, call == kFirstChangedCall);
    verdict = call_and_judge(call);
  }
  verdict.seconds = seconds;
  running_ = nullptr;
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role)) operands_[role].finish();
  }
  return verdict;
}

void Trial::fill_operands(const Plan& plan, bool all) {
  for (const Role role : {kA, kB, kC}) {
    if (plan.has_memory(role) && (all || plan.is_written(role))) operands_[role].fill();
  }
  if (all) plan.routine->has_b() ? reference_.expect(plan) : vector_reference_.expect(plan);
}

Verdict Trial::call_and_judge(int call) {
  Verdict verdict;
  const bool is_timed = backend_->acceptance != nullptr;
  const double started = is_timed ? processor_seconds() : 0;
  try {
    verdict.refusal = backend_->multiply(*running_);
  } catch (const MalformedResult& malformed) {
    verdict.objection = {Kind::wrong_value, "wrong-shape", {}};
    print_to(verdict.objection->title, "%s %s", running_->name.c_str(), malformed.phrase.c_str());
  }
  if (is_timed) verdict.seconds = processor_seconds() - started;
  if (has_faulted_.exchange(false)) {
    for (Operand& operand : operands_) operand.close();
    return {fault_.objection, {}, &fault_, verdict.seconds};
  }
  if (verdict.refusal.empty() && !verdict.objection) verdict.objection = check_result(call);
  return verdict;
}

std::optional<Objection> Trial::check_result(int call) {
  const bool is_product = running_->routine->has_b();
  auto wrong = is_product ? reference_.special_difference() : std::nullopt;
  const bool is_about_special = wrong || running_->extremes;
  if (!wrong) wrong = is_product ? reference_.difference() : vector_reference_.difference();
  if (wrong) {
    Objection objection = {Kind::wrong_value, call == 1 ? "wrong-product" : "unrepeatable", {}};
    objection.is_about_special = is_about_special;
    print_to(objection.title, "%s %s: %s", running_->name.c_str(),
             call == 1 ? "gave a wrong result"
             : call < kFirstChangedCall
                 ? "was right at first, but not on a repeat"
                 : "was right at first, but not on new values in the same place",
             wrong->c_str());
    return objection;
  }
  for (const Role role : {kA, kC}) {
    if (!running_->is_written(role)) continue;
    if (const auto offset = operands_[role].find_stray_write())
      return stray_access(role, *offset, true);
  }
  return std::nullopt;
}

Objection Trial::stray_access(Role role, int64_t offset, bool is_write) const {
  const std::string name(running_->name_of(role));  // Short enough to need no allocation.
  const int64_t size = operands_[role].size();
  const char letter = "abc"[role];
  Objection objection = {Kind::out_of_bounds, is_write ? "writes-outside" : "reads-outside", {}};
  if (offset >= 0 && offset < size) {
    const bool is_output = running_->is_written(role);
    if (!is_output) objection = {Kind::protocol, "writes-input", {}};
    print_to(objection.title,
             is_output ? "%s wrote between the elements of %s, at byte %" PRId64
                       : "%s wrote to its input %s, at byte %" PRId64,
             running_->name.c_str(), name.c_str(), offset);
    print_to(objection.trait, "within-%c", letter);
    return objection;
  }
  // Only the first bad byte is known, but a kernel takes whole numbers.
  const DType& dtype = running_->dtype_of(role);
  const int64_t unit = dtype.encoding == Encoding::complex ? dtype.size / 2 : dtype.size;
  const int64_t distance = ((offset < 0 ? -offset : offset - size + 1) + unit - 1) / unit * unit;
  if (distance > operands_[role].reach() + running_->stored[role].tail) {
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

bool Trial::survive_fault(uintptr_t address, Access access) {
  for (const Role role : {kA, kB, kC}) {
    if (running_ == nullptr || !running_->has_memory(role)) continue;
    const auto offset = operands_[role].locate(address);
    if (!offset) continue;
    const Objection objection = stray_access(role, *offset, access == Access::write);
    // Writes that have gone so far astray may have spoilt anything.
    if (access != Access::read && std::strcmp(objection.check, "wild-access") == 0) return false;
    if (!has_faulted_.exchange(true)) {
      fault_ = {objection, access, Backtrace::capture()};
      backend_->note_fault();
    }
    return operands_[role].open(*offset);
  }
  return false;
}

}  // namespace tensorsan::gemm
