#include "worker/schedule/step_order.hpp"

#include <utility>

namespace tensorsan {

std::vector<std::vector<int>> prerequisites_of(const Program& program) {
  std::vector<std::vector<int>> prerequisites(program.steps.size());
  std::vector<std::vector<int>> touched_by(program.handle_count());  // The maker comes first.
  std::vector<int> since_barrier;
  int barrier = -1;
  for (int index = 0; index < int(program.steps.size()); ++index) {
    const Step& step = program.steps[index];
    if (step.body_of != kNoHandle) continue;
    std::vector<int>& needed = prerequisites[index];
    const Effect effect = step.operation->effect;
    if (barrier >= 0) needed.push_back(barrier);
    if (effect == Effect::changes || effect == Effect::runs_alone) {
      for (const int earlier : std::exchange(since_barrier, {})) needed.push_back(earlier);
      barrier = index;
    } else {
      since_barrier.push_back(index);
    }
    for (const int operand : step.operands) {
      std::vector<int>& users = touched_by[operand];
      const size_t count =
          effect == Effect::ends ? users.size() : std::min<size_t>(users.size(), 1);
      needed.insert(needed.end(), users.begin(), users.begin() + count);
      users.push_back(index);
    }
    if (step.result != kNoHandle) touched_by[step.result].push_back(index);
  }
  return prerequisites;
}

}  // namespace tensorsan
