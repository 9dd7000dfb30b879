#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "supervisor/processes/installation.hpp"

namespace tensorsan::calls {

// What to record calls from. docs/recording.md says how.
struct Sources {
  std::string module;
  std::vector<std::string> paths = {};  // With none, the package's own tests and docstrings.
  std::vector<std::string> only = {};   // Globs on the functions' public names.
};

// What a folder of recordings holds.
struct RecordingIndex {
  std::filesystem::path file;                              // One recording a line.
  std::map<std::string, std::vector<uint64_t>> functions;  // Where in it their recordings start.
  CallImports imports;
  std::vector<std::string> public_functions;
  std::map<std::string, std::string> unrecorded;  // Called, but not stored; with the reason.
  std::vector<std::string> notes;
  int examples_run = 0;
  int examples_left = 0;

  std::string read_recording(uint64_t offset) const;
};

// Runs the examples, unless `folder` has their recordings already. Throws InputError.
RecordingIndex record(const Sources& sources, const std::filesystem::path& folder,
                      const std::string& python, double seconds, int jobs);

}  // namespace tensorsan::calls
