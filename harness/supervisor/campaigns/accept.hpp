#pragma once

#include <string>
#include <vector>

namespace tensorsan {

struct AcceptPlan {
  std::vector<std::string> folders;  // The output of earlier runs.
  std::string baseline;              // It is created if it does not exist.
  std::string reason;
  std::vector<std::string> ids;  // If there are any, only these findings are accepted.
};

// Adds the new findings in the folders to the baseline. Throws InputError.
void accept_findings(const AcceptPlan& plan);

}  // namespace tensorsan
