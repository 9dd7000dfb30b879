#include "core/messages/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace tensorsan {
namespace {

constexpr size_t kMostDescriptors = 4;

struct Envelope {
  Envelope(char* bytes, size_t size) : part{bytes, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> control{};
  iovec part;
  msghdr header{};
};

}  // namespace

std::pair<Descriptor, Descriptor> Channel::socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool Channel::send(std::string line, std::span<const int> descriptors) {
  line += '\n';
  for (size_t sent = 0; sent < line.size();) {
    Envelope envelope(line.data() + sent, line.size() - sent);
    if (sent == 0 && !descriptors.empty()) {
      cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
      std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
      envelope.header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    } else {
      envelope.header.msg_controllen = 0;
    }
    const ssize_t count = sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += count;
  }
  return true;
}

std::optional<std::string> Channel::receive(int milliseconds) {
  for (;;) {
    if (const size_t end = pending_.find('\n'); end != std::string::npos) {
      std::string line = pending_.substr(0, end);
      pending_.erase(0, end + 1);
      return line;
    }
    if (closed_) return std::nullopt;
    pollfd watched = {socket_.get(), POLLIN, 0};
    if (poll(&watched, 1, milliseconds) > 0) {
      read_some();
    } else if (milliseconds >= 0) {
      return std::nullopt;
    }
  }
}

bool Channel::was_taken_away() const {
  // Its number may be another file's by now.
  int domain = 0;
  socklen_t size = sizeof domain;
  return socket_.get() >= 0 &&
         (getsockopt(socket_.get(), SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 ||
          domain != AF_UNIX);
}

void Channel::read_some() {
  std::array<char, 16384> chunk{};
  Envelope envelope(chunk.data(), chunk.size());
  const ssize_t count = recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (count <= 0) {
    closed_ = count == 0 || errno != EINTR;
    return;
  }
  pending_.append(chunk.data(), count);
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  for (size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
    received_.emplace_back(number);
  }
}

}  // namespace tensorsan
