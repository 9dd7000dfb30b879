#pragma once

#include "supervisor/export/trial.hpp"
#include "supervisor/findings/finding.hpp"
#include "supervisor/processes/fork_server.hpp"

namespace tensorsan::exporting {

struct Export {
  std::optional<Script> script;
  std::filesystem::path path;  // The script's.
  Trial trial;
  std::string obstacle;  // Why there is no script.
};

// Writes the shortest script that shows the finding, to `stem` and its language's extension. If
// none does, it leaves the first.
Export export_script(ForkServer& server, const Finding& finding, const std::filesystem::path& stem,
                     int attempts);

// One or two sentences on whether the script shows the finding.
std::string verdict(const Export& done);

std::string bug_report(const Finding& finding, const Hello& environment, const Export& done);

}  // namespace tensorsan::exporting
