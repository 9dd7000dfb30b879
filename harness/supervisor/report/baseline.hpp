#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "supervisor/findings/finding.hpp"

// The findings that a project has accepted, so that only others fail its runs.
namespace tensorsan {

struct Acceptance {
  std::string title;
  std::string reason;
  std::string program;  // The reproducer's text, so that a gate can tell when it no longer fails.
};

using Baseline = std::map<std::string, Acceptance>;  // By the finding's id.

// Throws InputError.
Baseline load_baseline(const std::filesystem::path& path);
// By id. Empty if `path` is.
std::map<std::string, std::string> reasons_in(const std::string& path);
void save_baseline(const std::filesystem::path& path, const Baseline& baseline);

}  // namespace tensorsan
