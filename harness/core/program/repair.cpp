#include "core/program/repair.hpp"

#include <algorithm>
#include <map>

namespace tensorsan {

Program repaired(Program program) {
  std::map<int, int> renamed;
  int next = 0;
  std::vector<Step> kept;
  for (Step& step : program.steps) {
    const auto live = [&](int handle) { return renamed.contains(handle); };
    const bool in_body = step.body_of != kNoHandle;
    if (!std::ranges::all_of(step.operands, live) || (in_body && !live(step.body_of))) continue;
    const int first = step.operands.empty() ? kNoHandle : step.operands[0];
    for (int& operand : step.operands) operand = renamed[operand];
    if (in_body) step.body_of = renamed[step.body_of];
    if (step.operation->effect == Effect::ends && !in_body) renamed.erase(first);
    if (step.result != kNoHandle) step.result = renamed[step.result] = next++;
    kept.push_back(std::move(step));
  }
  program.steps = std::move(kept);
  return program;
}

}  // namespace tensorsan
