#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/support/files.hpp"

namespace tensorsan {

// Lines of text, and file descriptors, over a Unix socket.
class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}
  static std::pair<Descriptor, Descriptor> socket_pair();

  bool send(std::string line, std::span<const int> descriptors = {});
  // Nothing if the other end has closed, or if no whole line came in time; -1 waits for ever.
  std::optional<std::string> receive(int milliseconds = -1);
  bool is_closed() const { return closed_; }
  // Whether other code in this process has closed our own end.
  bool was_taken_away() const;
  std::vector<Descriptor> take_descriptors() { return std::exchange(received_, {}); }

 private:
  void read_some();

  Descriptor socket_;
  std::string pending_;
  std::vector<Descriptor> received_;
  bool closed_ = false;
};

}  // namespace tensorsan
