#pragma once

#include <string>
#include <vector>

namespace tensorsan {

// What it means when a step of a rule's program is refused.
enum class IfRefused { not_applicable, pass, note, pass_if_buffer_error };

// Steps, joined by `;`. LIB is the tested runtime. `t0 = ARRAY settings` stands for the steps that
// make t0 one of its arrays: by its own `create` where it can, or else by an import.
struct RuleCase {
  std::string steps;
  IfRefused if_refused = IfRefused::not_applicable;
  int set_up_steps = 0;  // A failure in these is a finding, but says nothing about this rule.
};

// One rule of a protocol's specification. With no cases, `why_untested` says why.
struct Rule {
  int number;
  std::string summary;
  std::vector<RuleCase> cases;
  std::string why_untested = {};
};

}  // namespace tensorsan
