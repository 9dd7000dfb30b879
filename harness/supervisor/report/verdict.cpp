#include "supervisor/report/verdict.hpp"

#include <algorithm>

#include "core/support/format.hpp"
#include "core/support/strings.hpp"

namespace tensorsan {
namespace {

Status status_of(size_t failures, const std::vector<Gap>& gaps) {
  if (std::ranges::count(gaps, Gap::Kind::internal_error, &Gap::kind) > 0)
    return Status::internal_error;
  if (failures > 0) return Status::failed;
  return gaps.empty() ? Status::passed : Status::incomplete;
}

std::string counted(size_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string Gap::to_text() const {
  return subject.empty() ? reason : text("{}: {}", printable(subject), reason);
}

Verdict::Verdict(size_t failures, std::vector<Gap> all_gaps)
    : failing_findings(failures), gaps(std::move(all_gaps)), status(status_of(failures, gaps)) {}

std::string Verdict::to_text() const {
  constexpr std::array<std::string_view, 4> kLabels = {"PASSED", "FAILED", "INCOMPLETE",
                                                       "INTERNAL ERROR"};
  const bool has_failed = failing_findings > 0;
  std::string line = text("{} (exit status {}): {}", kLabels[int(status)], int(status),
                          has_failed ? counted(failing_findings, "finding") : "nothing new");
  if (!gaps.empty()) {
    line +=
        text(", {} {} in what was tested", has_failed ? "and" : "but", counted(gaps.size(), "gap"));
  }
  return line;
}

}  // namespace tensorsan
