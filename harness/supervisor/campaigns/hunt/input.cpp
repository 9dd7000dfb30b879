#include "supervisor/campaigns/hunt/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <system_error>

namespace tensorsan::hunt {

Input::Input() : start_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {
  source_ = isatty(STDIN_FILENO) != 0 ? Source::terminal
            : start_ >= 0             ? Source::file
                                      : Source::pipe;
}

Descriptor Input::open_for_run(bool is_seen) {
  if (source_ == Source::terminal && !is_seen) {
    return Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));
  }
  if (source_ == Source::file) lseek(STDIN_FILENO, start_, SEEK_SET);
  if (source_ != Source::pipe) return Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  to_run_ = Descriptor(ends[1]);
  sent_ = 0;
  return Descriptor(ends[0]);
}

void Input::feed(int milliseconds) {
  const bool has_backlog = sent_ < recorded_.size();
  if (has_ended_ && !has_backlog) to_run_ = Descriptor();
  pollfd ready = has_backlog ? pollfd{to_run_.get(), POLLOUT, 0} : pollfd{STDIN_FILENO, POLLIN, 0};
  if (to_run_.get() < 0) ready.fd = -1;
  if (poll(&ready, 1, milliseconds) <= 0) return;
  if (has_backlog) {
    const ssize_t count = write(to_run_.get(), &recorded_[sent_], recorded_.size() - sent_);
    if (count > 0) sent_ += count;
    if (count < 0 && errno == EPIPE) to_run_ = Descriptor();
    return;
  }
  std::array<char, 65536> chunk{};
  const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
  if (count > 0) recorded_.append(chunk.data(), count);
  has_ended_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

}  // namespace tensorsan::hunt
