#pragma once

#include <cstdint>

#include "core/support/files.hpp"

namespace tensorsan::gemm {

// Sparse memory for one operand, mapped once, because a system call would cost more than a small
// product. It is mapped twice: writable for us, and between guard pages for the library.
class Arena {
 public:
  static constexpr int64_t kSize = int64_t{41} << 30;
  static constexpr int64_t kGuardSize = int64_t{1} << 30;

  // Throws std::system_error.
  explicit Arena(bool library_may_write);
  Arena(const Arena&) = delete;
  ~Arena();

  char* ours() const { return ours_; }
  char* theirs() const { return theirs_; }
  // Gives the pages in the range back to the system.
  void release(int64_t begin, int64_t end) const;

 private:
  Descriptor file_;
  char* ours_;
  char* theirs_;
};

}  // namespace tensorsan::gemm
