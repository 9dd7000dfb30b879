#pragma once

#include "worker/oracles/oracle.hpp"

namespace tensorsan {

// Every live handle's object and memory are still allocated, and hold what they should. This is
// what catches a free under a view before anything reads it.
class LiveHandles : public Oracle {
 public:
  std::optional<Objection> after_step(const AfterStep& now) const override;
};

}  // namespace tensorsan
