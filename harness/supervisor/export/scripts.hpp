#pragma once

#include "supervisor/export/source.hpp"
#include "supervisor/export/story.hpp"
#include "supervisor/processes/installation.hpp"

// The writers of whole scripts. Each throws Unsupported.
namespace tensorsan::exporting {

Script python_script(const Story& story, bool careful);

// Whether the steps use a C library, which only library_script can call.
bool uses_c_library(const Story& story);
Script library_script(const Story& story, bool careful);

// For a `multiply` step, shortest first.
std::vector<Script> product_scripts(const Finding& finding, const Hello& environment,
                                    const Setup& setup, const std::string& python);

// How often a script runs threaded steps, and a sentence that says so.
inline constexpr int kRaces = 2000;
std::string race_remark();

// A script's first comment, each line after `marker`.
std::string heading(const Finding& finding, std::string_view marker);

}  // namespace tensorsan::exporting
