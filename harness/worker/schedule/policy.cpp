#include "worker/schedule/policy.hpp"

#include <algorithm>
#include <numeric>

#include "core/support/random.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

class ReplayPolicy : public Policy {
 public:
  explicit ReplayPolicy(const Program& program) : program_(program) {}

  Thread choose(const Choice& choice) override {
    for (const Switch& change : program_.steps[choice.step].switches) {
      if (change.point == choice.point && contains(choice.ready, change.thread)) {
        return change.thread;
      }
    }
    return choice.usual;
  }

 private:
  const Program& program_;
};

// Switches at random: at every other point for some seeds, and seldom for others.
class RandomPolicy : public Policy {
 public:
  explicit RandomPolicy(uint64_t seed) : random_(seed), odds_(random_.pick({1, 2, 8, 32})) {}

  Thread choose(const Choice& choice) override {
    return choice.point == 0 || random_.one_in(odds_) ? random_.pick(choice.ready) : choice.usual;
  }

 private:
  Random random_;
  int odds_;
};

// Probabilistic concurrency testing (Burckhardt et al., 2010). The ready thread of highest
// priority runs, and at depth - 1 random points that thread drops to the bottom. With n threads
// and k points, a bug of that depth shows with probability at least 1 / (n k^(depth - 1)).
class PctPolicy : public Policy {
 public:
  PctPolicy(const Schedule& schedule, int points) {
    Random random(schedule.seed);
    std::iota(priority_.begin(), priority_.end(), 0);
    for (size_t i = priority_.size(); i > 1; --i) {
      std::swap(priority_[i - 1], priority_[random.below(i)]);
    }
    for (int i = 1; i < schedule.depth; ++i) demotions_.push_back(random.below(points + 1));
  }

  Thread choose(const Choice& choice) override {
    if (contains(demotions_, seen_++)) priority_[int(highest(choice.ready))] = --lowest_;
    return highest(choice.ready);
  }

 private:
  Thread highest(std::span<const Thread> ready) const {
    return *std::ranges::max_element(ready, {}, [&](Thread one) { return priority_[int(one)]; });
  }

  std::array<int, kThreadNames.size()> priority_{};
  std::vector<uint64_t> demotions_;
  uint64_t seen_ = 0;
  int lowest_ = 0;
};

}  // namespace

std::unique_ptr<Policy> make_policy(const Program& program, int points) {
  switch (program.schedule.scheduler) {
    case Scheduler::replay:
      return std::make_unique<ReplayPolicy>(program);
    case Scheduler::random:
      return std::make_unique<RandomPolicy>(program.schedule.seed);
    case Scheduler::pct:
      return std::make_unique<PctPolicy>(program.schedule, points);
    default:
      return nullptr;
  }
}

}  // namespace tensorsan
