#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "core/support/files.hpp"

namespace tensorsan {

// Takes in what child processes print, and keeps only the end of it, so that a library that prints
// for ever costs no memory. A thread drains the pipe, so that no child has to wait.
class OutputCapture {
 public:
  static constexpr size_t kKeptBytes = size_t{1} << 18;

  OutputCapture();
  OutputCapture(const OutputCapture&) = delete;
  ~OutputCapture();

  // For a child's stdout and stderr.
  int descriptor() const { return write_end_.get(); }
  // The last bytes, up to the moment of the call.
  std::string contents();
  // Of all that was printed since the last clear(), kept or not.
  uint64_t size();
  void clear();

 private:
  void drain();

  Descriptor read_end_;
  Descriptor write_end_;
  Descriptor stop_;
  std::mutex mutex_;
  std::string kept_;
  uint64_t size_ = 0;
  std::thread reader_;
};

}  // namespace tensorsan
