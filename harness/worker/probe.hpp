#pragma once

#include <string>

#include "runtimes/dlpack_producer.hpp"
#include "worker/handle.hpp"
#include "worker/stage.hpp"

namespace tensorsan {

inline constexpr int kLastRule = 82;
inline constexpr const char* kPass = "pass:";

// One `probe` step. A probe runs with the GIL, and returns a verdict as Outcome describes it.
struct Probe {
  int rule;
  Handle& subject;
  Runtime& tested;
  Stage& stage;

  py::Ref face() const { return subject.held->face("dlpack"); }
  Held import(const py::Ref& source) const;
  [[noreturn]] void fail(const std::string& what) const;
};

using ProbeFunction = std::string (*)(Probe&);
// For a producer's and a consumer's use of `__dlpack_c_exchange_api__`; null for other rules.
ProbeFunction find_exchange_api_probe(int rule);
ProbeFunction find_exchange_table_probe(int rule);

}  // namespace tensorsan
