#include "supervisor/processes/output_capture.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <system_error>

namespace tensorsan {

OutputCapture::OutputCapture() : stop_(eventfd(0, EFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (stop_.get() < 0 || pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  read_end_ = Descriptor(ends[0]);
  write_end_ = Descriptor(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  reader_ = std::thread([this] {
    std::array<pollfd, 2> watched = {{{read_end_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
    while (poll(watched.data(), watched.size(), -1) < 0 || watched[1].revents == 0) {
      const std::scoped_lock locked(mutex_);
      drain();
    }
  });
}

OutputCapture::~OutputCapture() {
  eventfd_write(stop_.get(), 1);
  reader_.join();
}

// One read empties a pipe of the usual size. A loop might never end while a child prints.
void OutputCapture::drain() {
  std::array<char, 65536> chunk{};
  const ssize_t count = read(read_end_.get(), chunk.data(), chunk.size());
  if (count <= 0) return;
  size_ += count;
  kept_.append(chunk.data(), count);
  if (kept_.size() > 2 * kKeptBytes) kept_.erase(0, kept_.size() - kKeptBytes);
}

std::string OutputCapture::contents() {
  const std::scoped_lock locked(mutex_);
  drain();
  return kept_.substr(kept_.size() - std::min(kept_.size(), kKeptBytes));
}

uint64_t OutputCapture::size() {
  const std::scoped_lock locked(mutex_);
  drain();
  return size_;
}

void OutputCapture::clear() {
  const std::scoped_lock locked(mutex_);
  drain();
  kept_.clear();
  size_ = 0;
}

}  // namespace tensorsan
