#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/values/tensor_view.hpp"

namespace tensorsan {

enum class Guard { after, before };

// Memory that touches an inaccessible page, and is inaccessible itself once released. A stray
// access faults even in code that no sanitizer has instrumented. A block may be as large as 64 GiB,
// and costs only the pages that are touched. One of more than a page starts as zeros.
class GuardedBlock {
 public:
  // Throws std::bad_alloc when too many are live. `role` must be a literal. With Guard::after,
  // `slack` bytes lie between the block and the page; with Guard::before, between page and block.
  GuardedBlock(size_t size, const char* role, Guard guard = Guard::after, size_t slack = 0);
  GuardedBlock(const GuardedBlock&) = delete;
  GuardedBlock& operator=(const GuardedBlock&) = delete;
  ~GuardedBlock();

  uintptr_t address() const;
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(address());
  }
  void make_read_only();
  void make_unreadable();

 private:
  int slot_;
};

struct GuardedPlace {
  const char* role;
  Span block;
  bool released;
};

// The block that `address` is in or nearest to, if it lies in the guarded region. Safe in a
// signal handler.
std::optional<GuardedPlace> find_guarded(uintptr_t address);

}  // namespace tensorsan
