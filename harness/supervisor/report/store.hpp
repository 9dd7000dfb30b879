#pragma once

#include <filesystem>

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "supervisor/report/summary.hpp"

namespace tensorsan {

inline constexpr int kReportFormat = 1;

// The folder belongs to another run, whose report must be left as it is.
class FolderInUse : public InputError {
 public:
  using InputError::InputError;
};

// An output folder: report.json, and a reproducer for each finding. Every file is replaced
// atomically, and a reproducer is there before the report that names it.
class Store {
 public:
  // Throws InputError if the folder cannot be written, or another run is using it.
  explicit Store(std::filesystem::path folder);

  std::filesystem::path save(const Finding& finding) const;
  std::filesystem::path save(const Summary& summary) const;
  void remove_report() const;
  void remove_other_forms() const;

 private:
  std::filesystem::path folder_;
  Descriptor lock_;
};

// Writes the summary's other forms into `folder`: JUnit, SARIF, Markdown and HTML.
void render(const Summary& summary, const std::filesystem::path& folder);

// How to replay the reproducer at `path`, as the user started tensorsan.
std::string replay_line(const std::string& path, const std::string& python,
                        const std::string& julia = {});

// Relative to the output folder.
std::string reproducer_name(const Finding& finding);
// The program, under comments that say what it shows, and how often.
std::string reproducer_text(const Finding& finding);

}  // namespace tensorsan
