#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/program/dtype.hpp"
#include "core/support/words.hpp"

namespace tensorsan {

// What a runtime can do in the tested environment: all that the generator needs to know of it.
struct RuntimeInfo {
  std::string name;
  std::string library;  // Who is blamed. Empty for our own native runtime.
  std::vector<const DType*> dtypes;
  Words abilities;  // Operations and route entries.
  Words offers;     // How its tensors can leave it.

  bool can(std::string_view ability) const { return abilities.contains(ability); }
};

}  // namespace tensorsan
