#include "supervisor/campaigns/corpus.hpp"

#include <map>

#include "core/messages/progress.hpp"
#include "core/program/parser.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"

namespace tensorsan {

namespace fs = std::filesystem;

OpenCorpus::OpenCorpus(const fs::path& folder, const std::string& target, size_t most,
                       Random random, const StatusSink& warn)
    : folder_(fs::absolute(folder)), sample_(folder_.string() + ".sample") {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) throw InputError(text("cannot create {}: {}", folder.string(), error.message()));
  keep_new_inputs();  // Of a search that was killed.
  std::vector<fs::path> inputs;
  for (const auto& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file()) inputs.push_back(file);
  }
  const bool is_sampled = inputs.size() > most;
  if (is_sampled) {
    warn(text("{} is too large to replay in this search, which starts from a random sample of it",
              folder.string()));
    for (size_t at = 0; at < most; ++at)
      std::swap(inputs[at], inputs[at + random.below(inputs.size() - at)]);
    inputs.resize(most);
    fs::create_directory(sample_, error);
    if (error) throw InputError(text("cannot create {}: {}", sample_.string(), error.message()));
  }
  for (size_t at = 0; at < inputs.size(); ++at) {
    // A worker that is killed while it adds an input leaves an empty file.
    if (fs::file_size(inputs[at], error) == 0) continue;
    try {
      parse_program(read_file(inputs[at], kLongestFuzzInput), inputs[at].string());
      if (is_sampled) fs::create_symlink(fs::absolute(inputs[at]), sample_ / text("{}", at), error);
    } catch (const InputError& cause) {
      warn(text("passing over a corpus file: {}", cause.what()));
    }
  }
  folders = {is_sampled ? sample_ : folder_, library_folder() / "corpus" / target};
}

void OpenCorpus::keep_new_inputs() const {
  std::error_code error;
  std::error_code ignored;
  fs::directory_iterator file(sample_, error);
  for (; !error && file != fs::directory_iterator(); file.increment(error)) {
    if (!file->is_symlink(ignored)) fs::rename(*file, folder_ / file->path().filename(), ignored);
  }
  fs::remove_all(sample_, ignored);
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
