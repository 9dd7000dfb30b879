#include "worker/memory/guarded_heap/pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>

namespace tensorsan::guarded_heap::pages {
namespace {

// MADV_GUARD_INSTALL and MADV_GUARD_REMOVE, which older headers lack.
constexpr long kInstallMarkers = 102;
constexpr long kRemoveMarkers = 103;

// The callers stand in for malloc and free, which leave errno alone when they succeed.
template <typename... Arguments>
long call(long number, Arguments... arguments) {
  const int program_errno = errno;
  const long result = syscall(number, long(arguments)...);
  errno = program_errno;
  return result;
}

uintptr_t map(uintptr_t address, size_t bytes, int access) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED : 0);
  const long mapped = call(SYS_mmap, address, bytes, access, flags, -1, 0);
  return mapped == -1 ? 0 : mapped;
}

bool advise(Span pages, long advice) {
  return call(SYS_madvise, pages.begin, pages.size(), advice) == 0;
}

}  // namespace

size_t size() { return getpagesize(); }

bool has_markers() {
  const uintptr_t page = reserve_zeroed(size());
  const bool works = page != 0 && advise({page, page + size()}, kInstallMarkers);
  // Emulators accept advice that they do not know. The kernel cannot read a marked page.
  const bool bars = works && syscall(SYS_faccessat, AT_FDCWD, page, F_OK) != 0 && errno == EFAULT;
  if (page != 0) call(SYS_munmap, page, size());
  return bars;
}

uint32_t most_mappings() {
  std::array<char, 16> digits{};
  const long file = call(SYS_openat, AT_FDCWD, "/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
  call(SYS_read, file, digits.data(), digits.size());
  call(SYS_close, file);
  uint32_t limit = 65530;
  std::from_chars(digits.data(), digits.data() + digits.size(), limit);
  // Each run splits a mapping, and so adds two.
  return limit / 3;
}

uintptr_t reserve(size_t bytes) { return map(0, bytes, PROT_NONE); }

uintptr_t reserve_zeroed(size_t bytes) {
  const uintptr_t begin = map(0, bytes, PROT_READ | PROT_WRITE);
  if (begin != 0) avoid_huge_pages({begin, begin + bytes});
  return begin;
}

bool mark(Span pages) {
  avoid_huge_pages(pages);
  return set_writable(pages, true) && advise(pages, kInstallMarkers);
}

bool open(Span pages, Barrier barrier) {
  if (pages.size() == 0) return true;
  return barrier == Barrier::marker ? advise(pages, kRemoveMarkers) : set_writable(pages, true);
}

bool close(Span pages, Barrier barrier) {
  if (pages.size() == 0) return true;
  // A fresh mapping also gives the memory back, and merges with its neighbours even after a fork.
  return barrier == Barrier::marker ? advise(pages, kInstallMarkers)
                                    : map(pages.begin, pages.size(), PROT_NONE) != 0;
}

bool discard(Span pages) { return advise(pages, MADV_DONTNEED); }

bool set_writable(Span pages, bool is_writable) {
  const int access = PROT_READ | (is_writable ? PROT_WRITE : 0);
  return call(SYS_mprotect, pages.begin, pages.size(), access) == 0;
}

void avoid_huge_pages(Span pages) { advise(pages, MADV_NOHUGEPAGE); }

}  // namespace tensorsan::guarded_heap::pages
