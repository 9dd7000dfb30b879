#include "core/messages/checks.hpp"

#include <algorithm>

namespace tensorsan {
namespace {

constexpr Check kChecks[] = {
    {.name = "dangling-view", .severity = Severity::recoverable},
    {.name = "descriptor-freed", .severity = Severity::recoverable},
    {.name = "refused-but-changed", .severity = Severity::recoverable},
    {.name = "stream-race", .severity = Severity::recoverable},
    {.name = "heap-grows", .is_drift = true},
    {.name = "references-drift", .is_drift = true},
    {.name = "unrepeatable", .needs_fresh_process = true},
    {.name = "abort", .is_usual_without_memory = true},
    {.name = "null-dereference", .is_usual_without_memory = true, .is_usual_when_huge = true},
    {.name = "endless-call", .is_usual_when_huge = true},
};

}  // namespace

Check check_named(std::string_view name) {
  const auto* found = std::ranges::find(kChecks, name, &Check::name);
  return found == std::end(kChecks) ? Check{name} : *found;
}

Severity severity_of(Kind kind, std::string_view check) {
  const bool harms_nothing = kind == Kind::wrong_value || kind == Kind::protocol;
  return harms_nothing ? Severity::recoverable : check_named(check).severity;
}

}  // namespace tensorsan
