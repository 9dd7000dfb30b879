#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "supervisor/report/summary.hpp"

// The commands that work on the output folders of earlier runs.
namespace tensorsan {

inline constexpr const char* kUsualFolder = "tensorsan-out";

struct ReportPlan {
  std::vector<std::string> folders;
  std::string out;       // If empty, one folder is rendered in place, and several in the usual one.
  std::string baseline;  // If empty, each finding stays as its own run judged it.
};

// Merges the folders, and writes every form of the report.
Status merge_reports(const ReportPlan& plan);

// Adds the inputs that `to` lacks. Throws InputError.
void copy_corpus(const std::filesystem::path& from, const std::filesystem::path& to);

// Reads and merges them. A folder that is named twice counts once. Throws InputError.
Summary load_results(const std::vector<std::string>& folders);

}  // namespace tensorsan
