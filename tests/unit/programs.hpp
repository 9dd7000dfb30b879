#pragma once

#include <string>

#include "core/program/parser.hpp"
#include "scenarios/scenarios.hpp"

namespace tensorsan {

inline std::string listing_of(const std::string& steps) {
  return "tensorsan 1\n" + steps + "end\n";
}
inline Program program_of(const std::string& steps) { return parse_program(listing_of(steps)); }

inline RuntimeInfo able_runtime(const std::string& name) {
  RuntimeInfo runtime = {name, name, {}, {"choose_version", "choose_request"}, {}};
  for (const DType& dtype : all_dtypes()) runtime.dtypes.push_back(&dtype);
  for (const Operation& operation : all_operations()) runtime.abilities.emplace(operation.name);
  for (const Route& route : all_routes()) {
    runtime.abilities.emplace(route.entry);
    runtime.offers.emplace(route.offer);
  }
  return runtime;
}

// Two runtimes that can do everything, and one that can only take and read uint8 by DLPack.
inline Mix mix_of(const Scenario& scenario) {
  const RuntimeInfo reader = {
      "reader", "reader", {find_dtype("uint8")}, {"from_dlpack", "read"}, {}};
  return {{&scenario}, {able_runtime("native"), able_runtime("rich"), reader}, {}};
}

}  // namespace tensorsan
