#include "supervisor/campaigns/steering.hpp"

#include <algorithm>
#include <utility>

#include "core/support/format.hpp"
#include "core/values/step_details.hpp"
#include "supervisor/findings/location.hpp"

namespace tensorsan {
namespace {

// Workers compare each step with all of them.
constexpr size_t kMostAvoided = 200;

}  // namespace

Crash::Crash(const Failure& failure, const Program& program)
    : symptom(text("{} {} {}", failure.signature.check, int(failure.access),
                   fault_location(failure).function)),
      signature(failure.signature) {
  // A hang costs seconds, which is too much to pay several times for its details.
  if (size_t(failure.step) >= program.steps.size() || failure.kind == Kind::deadlock) return;
  const Step& step = program.steps[failure.step];
  signature.details = details_of(program, step);
  // Each routine has kernels of its own, while one exchange serves tensors from anywhere.
  if (step.is(Op::multiply)) symptom += " " + join(signature.sites, " ");
}

void Steering::add(Crash crash) {
  if (crash.signature.sites.empty()) return;
  std::set<std::string> details = std::exchange(crash.signature.details, {});
  auto& shared = shared_details_.try_emplace(crash.symptom, details).first->second;
  std::erase_if(shared, [&](const std::string& detail) { return !details.contains(detail); });
  const auto covers = [](const Crash& one, const Crash& other) {
    return one.symptom == other.symptom && one.signature.covers(other.signature);
  };
  if (std::ranges::any_of(crashes_, [&](const Crash& earlier) { return covers(earlier, crash); }))
    return;
  std::erase_if(crashes_, [&](const Crash& earlier) { return covers(crash, earlier); });
  if (crashes_.size() < kMostAvoided) crashes_.push_back(std::move(crash));
}

std::vector<Signature> Steering::avoided() const {
  std::vector<Signature> signatures;
  for (const Crash& crash : crashes_) {
    signatures.emplace_back(crash.signature).details = shared_details_.at(crash.symptom);
  }
  return signatures;
}

}  // namespace tensorsan
