#pragma once

#include <memory>
#include <span>

#include "core/program/program.hpp"

namespace tensorsan {

struct Choice {
  std::span<const Thread> ready;
  Thread usual;  // Runs unless the policy says otherwise; only other answers are recorded.
  int step;
  int point;
};

// Decides which thread runs after a switch point.
class Policy {
 public:
  virtual ~Policy() = default;
  virtual Thread choose(const Choice& choice) = 0;
};

// `points` is about how many switch points the program has. Null for Scheduler::free.
std::unique_ptr<Policy> make_policy(const Program& program, int points);

}  // namespace tensorsan
