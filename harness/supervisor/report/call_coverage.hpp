#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "supervisor/report/json.hpp"

namespace tensorsan {

// How far `fuzz calls` got with each public function of one module.
struct CallCoverage {
  // From the least to the most.
  enum class Reach { never_reached, unrecorded, not_replayed, refused, varied };

  // Keeps the further of the two, where both have a function.
  void add(const CallCoverage& other);
  std::vector<std::string> with(Reach reach) const;
  // The counts, and a few names for each.
  std::string to_text(const std::string& module) const;

  Json to_json() const;
  static CallCoverage from_json(const Json& stored);

  std::map<std::string, Reach> functions;
};

// The first few of `names`, and how many more there are.
std::string some_of(const std::vector<std::string>& names);

}  // namespace tensorsan
