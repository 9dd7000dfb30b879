#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/values/values.hpp"

// What calls gave, and whether two runs of them agree.
namespace tensorsan::calls {

// One array or number in a result, or an argument that the call wrote to.
struct Output {
  std::string path;  // A Python expression that leads to it from `result`, or the argument's name.
  Shape shape;
  std::vector<Number> values;
  double epsilon = 0;       // Of its type; 0 for whole numbers.
  bool is_encoded = false;  // Bytes, whose format may record the layout of what they hold.
};

struct CallOutcome {
  int step = -1;
  bool raised = false;
  // An argument was changed in a way that may depend on its layout, so later calls may differ.
  bool spoils_later_calls = false;
  std::vector<Output> outputs;
};
// By the handle of the call's result.
using Outcomes = std::map<int, CallOutcome>;

struct Difference {
  int handle;
  size_t output;
  std::optional<size_t> element;  // Nothing if the shapes differ.
};

// Results may differ by eps^0.4 times their largest magnitude, since the order of sums may.
// `epsilon` is that of the coarsest input. Calls from the first one that raised on are not
// compared.
std::vector<Difference> differences(const Outcomes& one, const Outcomes& other, double epsilon);
// Whether the same calls raised, and all the rest gave as many outputs.
bool have_same_form(const Outcomes& one, const Outcomes& other);
// Such as "element 3 of result[0] is 1.5, not 2".
std::string describe(const Difference& difference, const Outcomes& seen, const Outcomes& expected);

}  // namespace tensorsan::calls
