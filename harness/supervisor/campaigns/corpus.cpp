#include "supervisor/campaigns/corpus.hpp"

#include <map>

#include "core/messages/progress.hpp"
#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"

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

size_t fit_on_disk(const fs::path& out, uint64_t bytes) {
  constexpr uint64_t kBlock = 4096;
  const auto room_of = [](uint64_t size) { return (size + kBlock - 1) / kBlock * kBlock; };
  std::multimap<uint64_t, fs::path, std::greater<>> inputs;
  uint64_t used = 0;
  for (const auto& file : fs::recursive_directory_iterator(out)) {
    if (!file.is_regular_file()) continue;
    used += room_of(file.file_size());
    if (*file.path().lexically_relative(out).begin() == "corpus")
      inputs.emplace(file.file_size(), file);
  }
  size_t removed = 0;
  for (auto input = inputs.begin(); input != inputs.end() && used > bytes; ++input, ++removed) {
    fs::remove(input->second);
    used -= room_of(input->first);
  }
  return removed;
}

size_t count_inputs(const fs::path& folder) {
  std::error_code missing;
  return std::distance(fs::directory_iterator(folder, missing), fs::directory_iterator());
}

}  // namespace tensorsan
