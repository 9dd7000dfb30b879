#pragma once

#include "supervisor/findings/finding.hpp"
#include "supervisor/listing/source.hpp"
#include "supervisor/processes/fork_server.hpp"

namespace tensorsan::exporting {

// For a program of calls, shortest first.
std::vector<Script> call_scripts(const Finding& finding);

// For a `multiply` step, shortest first. Throws Unsupported.
std::vector<Script> product_scripts(ForkServer& server, const Finding& finding,
                                    const std::string& python);

// A script's first comment, each line after `marker`.
std::string heading(const Finding& finding, std::string_view marker);

}  // namespace tensorsan::exporting
