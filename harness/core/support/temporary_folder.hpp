#pragma once

#include <filesystem>

namespace tensorsan {

// A new folder under $TMPDIR, which is removed with all that it holds.
class TemporaryFolder {
 public:
  // Throws InputError if it cannot be made.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tensorsan
