#include "supervisor/corpus.hpp"

#include "program/parser.hpp"
#include "protocol/progress.hpp"
#include "support/error.hpp"
#include "support/format.hpp"

namespace tensorsan {

namespace fs = std::filesystem;

std::vector<std::string> open_corpus(const fs::path& folder, const std::string& target,
                                     const StatusSink& warn) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(text("cannot create {}: {}", folder.string(), error.message()));
  for (const auto& file : fs::recursive_directory_iterator(folder)) {
    // A worker that is killed while it adds an input leaves an empty file.
    if (!file.is_regular_file() || file.file_size(error) == 0) continue;
    try {
      parse_program(read_file(file, kLongestFuzzInput), file.path().string());
    } catch (const InputError& cause) {
      warn(text("passing over a corpus file: {}", cause.what()));
    }
  }
  return {fs::absolute(folder), library_folder() / "corpus" / target};
}

size_t count_inputs(const fs::path& folder) {
  std::error_code missing;
  return std::distance(fs::directory_iterator(folder, missing), fs::directory_iterator());
}

}  // namespace tensorsan
