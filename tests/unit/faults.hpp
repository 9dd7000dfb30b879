#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdint>

namespace tensorsan {

inline char peek(uintptr_t address) { return *reinterpret_cast<volatile char*>(address); }
inline void poke(uintptr_t address) {
  *reinterpret_cast<volatile char*>(address) = char(peek(address) + 1);
}

template <typename Access>
void expect_fault(Access access, uintptr_t address) {
  const auto die_quietly = [&] {
    const rlimit no_core_file = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    // In place of a sanitizer's handler.
    std::signal(SIGSEGV, SIG_DFL);
    access(address);
  };
  EXPECT_EXIT(die_quietly(), testing::KilledBySignal(SIGSEGV), "");
}

}  // namespace tensorsan
