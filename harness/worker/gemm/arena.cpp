#include "worker/gemm/arena.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

namespace tensorsan::gemm {
namespace {

constexpr int64_t kReserved = Arena::kSize + 2 * Arena::kGuardSize;

// Not through libc, where a sanitizer would clear gigabytes of its shadow memory.
char* map(void* at, int64_t size, int access, int flags, int file) {
  const long address = syscall(SYS_mmap, at, size, access, flags | MAP_NORESERVE, file, 0L);
  if (address == -1) throw std::system_error(errno, std::generic_category(), "mapping an operand");
  return reinterpret_cast<char*>(address);
}

}  // namespace

Arena::Arena(bool library_may_write) : file_(memfd_create("operand", MFD_CLOEXEC)) {
  if (ftruncate(file_.get(), kSize) != 0) {
    throw std::system_error(errno, std::generic_category(), "making an operand");
  }
  char* reserved = map(nullptr, kReserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  theirs_ = map(reserved + kGuardSize, kSize, PROT_READ | (library_may_write ? PROT_WRITE : 0),
                MAP_SHARED | MAP_FIXED, file_.get());
  ours_ = library_may_write ? theirs_
                            : map(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get());
}

Arena::~Arena() {
  if (ours_ != theirs_) syscall(SYS_munmap, ours_, kSize);
  syscall(SYS_munmap, theirs_ - kGuardSize, kReserved);
}

void Arena::release(int64_t begin, int64_t end) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t first = begin / page * page;
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, first, end - first + page);
}

}  // namespace tensorsan::gemm
