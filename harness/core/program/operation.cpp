#include "core/program/operation.hpp"

#include <utility>

#include "core/program/descriptor.hpp"
#include "core/program/device_operations.hpp"
#include "core/program/operation_tables.hpp"
#include "core/program/product_operation.hpp"

namespace tensorsan {

Parameter number_parameter(std::string_view name, int64_t low, int64_t high, int64_t fallback) {
  return {name, fallback, low, high};
}

Parameter word_parameter(std::string_view name, std::vector<std::string_view> words) {
  const auto last = int64_t(words.size()) - 1;
  return {name, 0, 0, last, std::move(words)};
}

Parameter switch_parameter(std::string_view name) { return word_parameter(name, {"no", "yes"}); }

int Operation::find(std::string_view parameter) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name == parameter) return int(i);
  }
  return -1;
}

std::span<const Operation> all_operations() {
  // Never destroyed: steps run from exit handlers still point into it.
  static const auto* const operations = [] {
    auto* all = new std::vector<Operation>;
    for (const auto table : {tensor_operations, descriptor_operations, lifetime_operations,
                             autograd_operations, product_operations, device_operations}) {
      for (Operation& operation : table()) all->push_back(std::move(operation));
    }
    return all;
  }();
  return *operations;
}

const Operation* find_operation(std::string_view name) {
  for (const Operation& operation : all_operations()) {
    if (operation.name == name) return &operation;
  }
  return nullptr;
}

std::string_view name_of(Sort sort) {
  constexpr std::string_view kNames[] = {"nothing",  "tensor", "capsule",
                                         "callback", "token",  "handle"};
  return kNames[int(sort)];
}

std::span<const Route> all_routes() {
  static constexpr Route kRoutes[] = {
      {"dlpack", "dlpack", "from_dlpack"},    {"buffer", "buffer", "from_buffer"},
      {"frombuffer", "buffer", "from_bytes"}, {"ndarray", "ndarray", "from_ndarray"},
      {"tensor", "tensor", "from_tensor"},    {"blob", "dlpack", "from_blob"},
  };
  return kRoutes;
}

}  // namespace tensorsan
