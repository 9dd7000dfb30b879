// Calls of the user's own functions. core/calls makes and varies programs of these.
#include "core/operations/calls.hpp"

#include "core/operations/families.hpp"

namespace tensorsan {

std::vector<Operation> call_operations() {
  using namespace calls;
  const auto one_of = [](std::string_view name, const auto& words) {
    return word_parameter(name, {words.begin(), words.end()});
  };
  const Parameter guard = word_parameter("guard", {"after", "before"});
  // The parameters are in the order of input::Argument and call::Argument.
  return {
      {.id = Op::input,
       .name = "input",
       .summary = "Make a recorded array again, in guarded memory, with these changes.",
       .result = Sort::tensor,
       .parameters = {number_parameter("of", 0, kMaxHandle, 0), one_of("dtype", kInputDTypes),
                      one_of("layout", kLayoutNames), number_parameter("axis", 0, kMaxRank - 1, 0),
                      word_parameter("constant", {"no", "axis", "all"}),
                      one_of("element", kElementNames),
                      word_parameter("where", {"last", "first", "middle", "all"}),
                      switch_parameter("backwards"), switch_parameter("readonly"), guard},
       .has_shape = true,
       .follows_recording = true},
      {.id = Op::call,
       .name = "call",
       .summary = "Make a recorded call, with these inputs, earlier results and `integers=`.",
       .result = Sort::tensor,
       .parameters = {number_parameter("at", 0, kMaxHandle, 0), guard,
                      word_parameter("fill", {"ff", "7e", "c5", "00"})},
       .follows_recording = true},
      {.id = Op::examine,
       .name = "examine",
       .summary = "Check that every array in a call's result still has its memory.",
       .operands = {Sort::tensor},
       .follows_recording = true},
      {.id = Op::enlarge,
       .name = "enlarge",
       .summary = "Resize an input in place, which moves its elements.",
       .operands = {Sort::tensor},
       .effect = Effect::changes,
       .follows_recording = true},
  };
}

}  // namespace tensorsan
