#include "core/support/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "core/support/error.hpp"
#include "core/support/format.hpp"

namespace tensorsan {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string read_file(const std::filesystem::path& path, size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 16384> chunk{};
  for (;;) {
    const ssize_t count = file.get() < 0 ? -1 : read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return content;
    if (count < 0) throw InputError(text("cannot read {}: {}", path.string(), strerror(errno)));
    content.append(chunk.data(), count);
    if (content.size() > limit) {
      throw InputError(text("{}: larger than the limit of {} bytes", path.string(), limit));
    }
  }
}

std::string read_file_or_nothing(const std::filesystem::path& path) {
  try {
    return read_file(path, size_t{1} << 26);
  } catch (const InputError&) {
    return {};
  }
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

void write_atomically(const std::filesystem::path& path, std::string_view content) {
  const std::string draft = text("{}.{}.tmp", path.string(), gettid());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.get() >= 0 && write_all(file.get(), content) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string reason = strerror(errno);
  unlink(draft.c_str());
  throw InputError(text("cannot write {}: {}", path.string(), reason));
}

}  // namespace tensorsan
