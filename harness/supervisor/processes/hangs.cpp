#include "supervisor/processes/hangs.hpp"

#include <algorithm>
#include <utility>

namespace tensorsan {

void CallTimer::add(const Activity& activity) {
  // A longer gap means that we were held up ourselves, and know nothing of that time.
  constexpr double kLongestGap = 0.25;
  const double passed = std::min(std::exchange(since_added_, {}).seconds(), kLongestGap);
  if (!cpu_at_start_) cpu_at_start_ = activity.cpu_seconds;
  // The time of a thread or a child that ends drops out of the sum.
  *cpu_at_start_ = std::min(*cpu_at_start_, activity.cpu_seconds - cpu_);
  cpu_ = activity.cpu_seconds - *cpu_at_start_;
  if (activity.is_asleep) asleep_ += passed;
  stopped_ = activity.is_stopped ? stopped_ + passed : 0;
}

void HangHistory::add_returned(const CallTimer& call) {
  const std::scoped_lock locked(mutex_);
  slowest_ = std::max({slowest_, call.asleep_seconds(), call.cpu_seconds()});
}

void HangHistory::add_hang(const Signature& at) {
  const std::scoped_lock locked(mutex_);
  has_hung_ = true;
  hung_sites_.insert(at.sites.begin(), at.sites.end());
}

Patience HangHistory::patience_at(const Signature& at, Patience usual) const {
  const std::scoped_lock locked(mutex_);
  const auto has_hung = [&](const std::string& site) { return hung_sites_.contains(site); };
  const bool is_familiar = at.sites.empty() ? has_hung_ : std::ranges::any_of(at.sites, has_hung);
  if (!is_familiar) return {limit_, limit_};
  return {std::min(usual.asleep_seconds + 2 * slowest_, limit_),
          std::min(usual.cpu_seconds + 2 * slowest_, limit_)};
}

}  // namespace tensorsan
